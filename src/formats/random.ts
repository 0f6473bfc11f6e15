/** Valid random blocks of any type, made from its description: random bits, with every float among them kept tame. */
import { blockFormats, floatScales, isFloatField, type BlockType, type Field } from './blocks.js';
import { scalarInfo } from '../types/scalars.js';

/** The greatest magnitude of a product of these fields' integers. */
const reach = (fields: readonly Field[]): number =>
  fields
    .filter((field) => !isFloatField(field))
    .map(({ kind, parts, zero, levels }) => {
      if (levels !== undefined) return Math.max(...levels.map(Math.abs));
      const span = 2 ** parts.reduce((total, { width }) => total + width, 0);
      return kind === 'signed' ? span / 2 : Math.max(zero, span - 1 - zero);
    })
    .reduce((product, factor) => product * factor, 1);

const EXACT_FLOAT_STEPS = 128;

/** The values of exact blocks are whole multiples of `unit`, at most `steps` of them, and so at most 1 in magnitude. */
export function exactGrid(type: BlockType): { readonly unit: number; readonly steps: number } {
  const { scale, quant, offset } = blockFormats[type];
  // A scale is one unit or two, so that taking a neighbouring block's shows.
  const steps = isFloatField(quant)
    ? EXACT_FLOAT_STEPS
    : 2 * (reach([...scale, quant]) + (offset === undefined ? 0 : reach(offset.factors)));
  return { unit: 2 ** -Math.ceil(Math.log2(steps)), steps };
}

/**
 * `count` blocks with values in [-1, 1]. `random` gives numbers in [0, 1). With `exact`, the values lie on the type's
 * `exactGrid`, so that short sums of them are the same in any order.
 */
export function randomBlocks(
  type: BlockType,
  count: number,
  random: () => number,
  { exact = false } = {},
): Uint8Array<ArrayBuffer> {
  const format = blockFormats[type];
  const bytes = new Uint8Array(count * format.bytes);
  const view = new DataView(bytes.buffer);
  const { unit, steps } = exactGrid(type);
  const scales = floatScales(format);
  const signed = (): number => 2 * random() - 1;
  const value = (): number => (exact ? (Math.round(signed() * steps) + 0) * unit : signed());
  const scale = (): number => (exact ? (random() < 0.5 ? -1 : 1) * (random() < 0.5 ? 1 : 2) : 2 * signed()) * unit;
  const integers = !isFloatField(format.quant);
  for (let block = 0; block < bytes.length; block += format.bytes) {
    if (integers) {
      for (let byte = 0; byte < format.bytes; byte++) bytes[block + byte] = random() * 256;
      for (const { kind, parts } of scales) {
        const at = block + (parts[0]?.bit ?? 0) / 8;
        if (kind === 'exponent') bytes[at] = Math.max(0, 128 + Math.floor(Math.log2(Math.abs(scale()))));
        else view.setUint16(at, scalarInfo.f16.toBits(scale()), true);
      }
    } else if (format.quant.kind === 'f32') view.setFloat32(block, value(), true);
    else view.setUint16(block, format.quant.kind === 'f16' ? scalarInfo.f16.toBits(value()) : bf16Bits(value()), true);
  }
  return bytes;
}

const scratch = new DataView(new ArrayBuffer(4));

function bf16Bits(value: number): number {
  scratch.setFloat32(0, value);
  return scratch.getUint16(0);
}
