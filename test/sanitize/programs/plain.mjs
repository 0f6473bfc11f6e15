/** WebGPU's globals with no sanitizer, for `node --import`. */
import { globals } from 'webgpu';
import { findGpu } from './node_modules/isokernel/dist/interpreters/dawn/gpu.js';

Object.assign(globalThis, globals);
Object.defineProperty(globalThis, 'navigator', { value: { gpu: (await findGpu()).right, userAgent: '' } });
