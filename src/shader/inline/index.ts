/** `isokernel/inline`: WGSL inside a `Shader`, as expressions and as functions. It loads the WGSL reader. */

export { type PointerTo, type WgslModule, wgslModule, type WgslModuleOptions, type WgslSignature } from './module.js';
export { type Interpolated, wgsl, type WgslTemplate } from './template.js';
