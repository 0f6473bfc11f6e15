/** A dispatch as a shader and a case file, which `check`, `run` and the playground open. */
import { decodeChannel } from '../../interpreters/cpu/compile/memory/texels.js';
import { textureFormats } from '../../src/ir/operations/texture.js';
import { isRuntimeSized } from '../../src/types/inspect.js';
import { runtimeLength } from '../../src/types/layout.js';
import { viewOf } from '../../src/types/pack.js';
import type { Matched } from '../check/resources.js';
import type { Subject } from './ledger.js';
import type { SanitizerFinding } from './report.js';

/** The playground has no files, so a buffer is written out in the case file unless it is longer than this. */
const mostInline = 2 ** 22;

const digits = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));

const spelt = (value: number): number | string =>
  Number.isFinite(value) ? value : Number.isNaN(value) ? 'nan' : value > 0 ? 'inf' : '-inf';

/** File names and contents. The shader comes first. */
export function savedCase(
  { kind, id, file, message }: SanitizerFinding,
  { capture, kernel, bindings }: Subject,
): [string, string | Uint8Array][] {
  const name = `${file
    .replace(/\.wgsl$/i, '')
    .replace(/[^\w]+/g, '-')
    .replace(/^-|-$/g, '')
    .slice(0, 48)}-${kind}-${id.slice(0, 8)}`.replace(/^-/, '');
  const files: [string, Uint8Array][] = [];

  function contentsOf({ slot, resource }: Matched): unknown {
    if ('filter' in resource) return resource;
    const { bytes } = resource;
    const isZero = bytes.every((byte) => byte === 0);
    if ('format' in resource) {
      const { width, height, depthOrArrayLayers, mipLevelCount, format } = resource;
      const [layout, view] = [textureFormats[format], viewOf(bytes)];
      const channel = (_: unknown, at: number): unknown => spelt(decodeChannel(layout, view, at * layout.bytes));
      const texels = isZero ? 'zeros' : Array.from({ length: bytes.length / layout.bytes }, channel);
      return { width, height, depthOrArrayLayers, mipLevelCount, format, texels };
    }
    const type = 'type' in slot ? slot.type : 'u32';
    if (isZero) return isRuntimeSized(type) ? `zeros:${runtimeLength(type, bytes.length)}` : 'zeros';
    if (bytes.length <= mostInline) return `hex:${Array.from(bytes, (byte) => digits[byte]).join('')}`;
    const path = `${name}-${slot.group}-${slot.binding}.bin`;
    files.push([path, bytes]);
    return `bytes:${path}`;
  }

  const { shader, grid } = capture;
  const fields = Object.entries({
    version: 1,
    description: message,
    entry: kernel.name,
    workgroups: grid,
    constants: shader.constants,
  });
  const line =
    (indent: string) =>
    ([key, value]: [string, unknown]) =>
      `${indent}${JSON.stringify(key)}: ${JSON.stringify(value)}`;
  const buffers = bindings.map((matched) => line('    ')([matched.slot.name, contentsOf(matched)]));
  const text = `{\n${fields.map(line('  ')).join(',\n')},\n  "buffers": {\n${buffers.join(',\n')}\n  }\n}\n`;
  return [[`${name}.wgsl`, shader.code], [`${name}.json`, text], ...files];
}
