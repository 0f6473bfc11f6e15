/**
 * A loaded kernel or text. It is compiled for bindings of regular sizes and formats, and again on demand for the others:
 * one that is empty, one that ends inside a word or inside a vector that its scalars were made, a texture that cannot
 * be filtered.
 */
import { isWgsl, kernelOf, type Source } from '../../src/gpu/source.js';
import { bindingsOf, type BindingSlot, type Kernel } from '../../src/ir/kernel.js';
import { castsHalves, mentions, someStatement } from '../../src/passes/lower/search.js';
import { remembered } from '../../src/passes/remembered.js';
import { isFragment, isStruct } from '../../src/types/inspect.js';
import { layoutOf, roundUp, runtimeLength } from '../../src/types/layout.js';
import type { Type } from '../../src/types/type.js';
import { needsPasses, withLeastAccess, type Target } from '../wgsl/legal.js';
import type { Legalised } from '../wgsl/legalise.js';
import { naturalAlign } from '../wgsl/module.js';
import { textOf } from '../wgsl/text.js';
import { compile, takesHalfBitcasts, type Compiled, type Text } from './compile.js';

export interface Variant extends Compiled {
  readonly slots: readonly BindingSlot[] | undefined;
}

type Printed = Partial<Omit<Legalised, 'kernel'>> & { readonly text: Text };

export interface Pipeline extends Pick<Legalised, 'log'> {
  readonly source: Source;
  /** By position, with each buffer of an array apart. */
  readonly leastSizes: readonly number[];
  /** `sizes` are those of the buffers by position, before any padding; `plain` is as `compile` takes it. */
  variantFor(sizes: readonly number[], plain: readonly number[]): Variant | Promise<Variant>;
}

/** The fewest bytes that WebGPU lets be bound there: a run-time-sized array needs one element. */
function leastSize(slot: BindingSlot | undefined): number {
  if (slot === undefined || !('type' in slot)) return 4;
  const { size, runtimeStride, align } = layoutOf(slot.type);
  return roundUp(size + runtimeStride, Math.max(4, runtimeStride === 0 ? 1 : align));
}

const strideOf = (slot: BindingSlot | undefined): number =>
  slot !== undefined && 'type' in slot ? layoutOf(slot.type).runtimeStride : 0;

async function print(device: GPUDevice, source: Kernel, wanted: Target): Promise<Printed> {
  const halfBitcasts = wanted.abilities.f16 && castsHalves(source) && (await takesHalfBitcasts(device));
  const target = { ...wanted, halfBitcasts };
  const { kernel, ...lowered } = needsPasses(source, target)
    ? (await import('../wgsl/legalise.js')).legalise(source, target)
    : { kernel: withLeastAccess(source) };
  return {
    ...lowered,
    text: { name: kernel.name, text: textOf(kernel), entry: 'main', constants: {}, bindings: bindingsOf(kernel) },
  };
}

/** Whether it has a member that is placed by an `@align` inside that member, which naga forgets. */
const nestsAlignment = (type: Type): boolean =>
  isStruct(type) &&
  type.fields.some((field) => field.align === undefined && naturalAlign(field.type) !== layoutOf(field.type).align);

/** A user's text runs as it is, unless its structs or subgroup matrices could be misplaced. Those of our print of it cannot. */
async function printUnlessSafe(device: GPUDevice, source: Source, target: Target): Promise<Printed> {
  if (!isWgsl(source)) return print(device, source, target);
  const kernel = kernelOf(source);
  if (kernel !== undefined && mentions(kernel, nestsAlignment)) return print(device, kernel, target);
  if (kernel === undefined || !mentions(kernel, isFragment)) return { text: source };
  const { needsWorkgroupBlock } = await import('../wgsl/legalise.js');
  return needsWorkgroupBlock(kernel) ? print(device, kernel, target) : { text: source };
}

export async function loadPipeline(device: GPUDevice, target: Target, source: Source): Promise<Pipeline> {
  const printed = await printUnlessSafe(device, source, { ...target, ragged: new Map() });
  const { text, log, given = text.bindings ?? [], vectorised = given } = printed;
  const leastSizes = given.map((slot, i) => Math.max(...[slot, vectorised[i], text.bindings?.[i]].map(leastSize)));
  const [byNeeds, byText] = [new Map<string, Promise<Variant>>(), new Map<string, Promise<Variant>>()];

  async function variant(ragged: ReadonlyMap<number, number>, plain: readonly number[]): Promise<Variant> {
    // A user's text cannot be told that a binding was padded, so our print of its reading stands in for it then.
    const kernel = ragged.size === 0 ? undefined : kernelOf(source);
    const chosen = kernel === undefined ? text : (await print(device, kernel, { ...target, ragged })).text;
    return remembered(byText, plain.join() + chosen.text, async () => ({
      ...(await compile(device, chosen, plain)),
      slots: chosen.bindings,
    }));
  }

  const reading = kernelOf(source);
  const takesLength = reading !== undefined && someStatement(reading, ({ kind }) => kind === 'length');
  const regular = await variant(new Map(), []);
  return {
    source,
    log,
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
