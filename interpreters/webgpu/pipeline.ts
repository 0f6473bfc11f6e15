/**
 * A loaded kernel or text. It is compiled for bindings of regular sizes and formats, and again on demand for the others:
 * one that is empty, one that ends inside a word or inside a vector that its scalars were made, a texture that cannot
 * be filtered.
 */
import { remembered } from '../../src/ir/cached.js';
import { isWgsl, kernelOf, type Source } from '../../src/ir/source.js';
import type { BindingSlot } from '../../src/ir/kernel.js';
import { someStatement } from '../../src/passes/lower/search.js';
import { layoutOf, roundUp, runtimeLength } from '../../src/types/layout.js';
import type { Target } from '../wgsl/legal.js';
import { isPlain } from '../wgsl/plain.js';
import { textOf } from '../wgsl/text.js';
import { compile, printedText, type Compiled } from './compile.js';
import type { Printed } from './on-demand/rewritten.js';

export interface Variant extends Compiled {
  readonly slots: readonly BindingSlot[] | undefined;
}

export interface Pipeline extends Pick<Printed, 'log' | 'handles'> {
  readonly source: Source;
  /** By position, with each buffer of an array apart. */
  readonly leastSizes: readonly number[];
  /** `sizes` are those of the buffers by position, before any padding; `plain` is from `plainAmong`. */
  variantFor(sizes: readonly number[], plain: readonly number[]): Variant | Promise<Variant>;
}

/** The fewest bytes that WebGPU lets be bound there: a run-time-sized array needs one element. */
export function leastSize(slot: BindingSlot | undefined): number {
  if (slot === undefined || !('type' in slot)) return 4;
  const { size, runtimeStride, align } = layoutOf(slot.type);
  return roundUp(size + runtimeStride, Math.max(4, runtimeStride === 0 ? 1 : align));
}

const strideOf = (slot: BindingSlot | undefined): number =>
  slot !== undefined && 'type' in slot ? layoutOf(slot.type).runtimeStride : 0;

async function print(device: GPUDevice, source: Source, target: Target): Promise<Printed> {
  if (!isWgsl(source) && target.ragged?.size === 0 && isPlain(source))
    return { text: printedText(source, textOf(source)) };
  const printer = await import('./on-demand/print.js');
  return printer.printAny(device, source, target);
}

export async function loadPipeline(device: GPUDevice, target: Target, source: Source): Promise<Pipeline> {
  const printed = await print(device, source, { ...target, ragged: new Map() });
  const { text, log, handles, given = text.bindings ?? [], vectorised = given } = printed;
  const leastSizes = given.map((slot, i) => Math.max(...[slot, vectorised[i], text.bindings?.[i]].map(leastSize)));
  const [byNeeds, byText] = [new Map<string, Promise<Variant>>(), new Map<string, Promise<Variant>>()];

  async function variant(ragged: ReadonlyMap<number, number>, plain: readonly number[]): Promise<Variant> {
    // A user's text cannot be told that a binding was padded, so our print of its reading stands in for it then.
    const chosen = ragged.size === 0 ? text : (await print(device, source, { ...target, ragged })).text;
    return remembered(byText, plain.join() + chosen.text, async () => ({
      ...(await compile(device, chosen, handles && ((slot, i) => handles.entryOf(slot, plain.includes(i))))),
      slots: chosen.bindings,
    }));
  }

  const reading = kernelOf(source);
  const takesLength = reading !== undefined && someStatement(reading, ({ kind }) => kind === 'length');
  const regular = await variant(new Map(), []);
  return {
    source,
    log,
    handles,
    leastSizes,
    variantFor(sizes, plain) {
      const ragged = new Map<number, number>();
      given.forEach((slot, i) => {
        const [size = 0, least = 0, stride] = [sizes[i], leastSizes[i], strideOf(vectorised[i])];
        if (stride === 0 || !('type' in slot)) return;
        const excess = runtimeLength(slot.type, Math.max(least, roundUp(size, 4))) - runtimeLength(slot.type, size);
        const isNoticed = size < least || takesLength || (slot.access !== 'read' && !isWgsl(source));
        if ((excess > 0 && isNoticed) || (stride > strideOf(slot) && size % stride !== 0)) ragged.set(i, excess);
      });
      if (ragged.size === 0 && plain.length === 0) return regular;
      return remembered(byNeeds, JSON.stringify([[...ragged], plain]), () => variant(ragged, plain));
    },
  };
}
