/**
 * A loaded kernel or text. It is compiled for bindings of regular sizes and formats, and again on demand for the others:
 * one that is empty, one whose scalars were made vectors and that ends inside one, a texture that cannot be filtered.
 */
import { kernelError } from '../../src/gpu/error.js';
import { isWgsl, kernelOf, type Source } from '../../src/gpu/source.js';
import { check } from '../../src/ir/check/index.js';
import { bindingsOf, type BindingSlot } from '../../src/ir/kernel.js';
import type { Debugged } from '../../src/passes/lower/debug.js';
import { remembered } from '../../src/passes/lower/toolkit.js';
import { layoutOf, roundUp, runtimeLength } from '../../src/types/layout.js';
import { legalise, type Legalised, type Target } from '../wgsl/legalise.js';
import { textOf } from '../wgsl/text.js';
import { compile, type Compiled, type Text } from './compile.js';

export interface Variant extends Compiled {
  readonly slots: readonly BindingSlot[] | undefined;
}

/** The fewest bytes that WebGPU lets be bound there: a run-time-sized array needs one element. */
function leastSize(slot: BindingSlot | undefined): number {
  if (slot === undefined || !('type' in slot)) return 4;
  const { size, runtimeStride, align } = layoutOf(slot.type);
  return roundUp(size + runtimeStride, Math.max(4, runtimeStride === 0 ? 1 : align));
}

const strideOf = (slot: BindingSlot | undefined): number =>
  slot !== undefined && 'type' in slot ? layoutOf(slot.type).runtimeStride : 0;

export class Pipeline {
  readonly decode: Debugged['decode'];
  /** By position, with each buffer of an array apart. */
  readonly leastSizes: readonly number[];
  /** The variant for regular bindings, once `ready` has resolved. */
  regular: Variant | undefined;
  readonly ready: Promise<Variant>;
  private readonly text: Text;
  private readonly legalised: Omit<Legalised, 'kernel' | 'given' | 'vectorised'> &
    Record<'given' | 'vectorised', readonly BindingSlot[]>;
  private readonly byNeeds = new Map<string, Promise<Variant>>();
  private readonly byText = new Map<string, Promise<Variant>>();

  constructor(
    private readonly device: GPUDevice,
    private readonly target: Target,
    readonly source: Source,
  ) {
    if (isWgsl(source)) {
      this.text = source;
      this.legalised = { given: source.bindings ?? [], vectorised: source.bindings ?? [] };
    } else {
      const { kernel, ...rest } = legalise(source, { ...target, ragged: new Map() });
      this.text = printed(kernel);
      this.legalised = rest;
    }
    const { given, vectorised, decode } = this.legalised;
    this.decode = decode;
    this.leastSizes = given.map((slot, i) =>
      Math.max(...[slot, vectorised[i], this.text.bindings?.[i]].map(leastSize)),
    );
    this.ready = this.compiled(this.text, []).then((variant) => (this.regular = variant));
  }

  /** `sizes` are those of the buffers by position, before any padding; `plain` is as `compile` takes it. */
  variantFor(sizes: readonly number[], plain: readonly number[]): Variant | Promise<Variant> {
    const { given, vectorised } = this.legalised;
    const ragged = new Map<number, number>();
    given.forEach((slot, i) => {
      const [size = 0, least = 0, stride] = [sizes[i], this.leastSizes[i], strideOf(vectorised[i])];
      if (stride === 0 || !('type' in slot)) return;
      if (size < least) ragged.set(i, runtimeLength(slot.type, least) - runtimeLength(slot.type, size));
      else if (stride > strideOf(slot) && size % stride !== 0) ragged.set(i, 0);
    });
    if (ragged.size === 0 && plain.length === 0) return this.regular ?? this.ready;
    return remembered(this.byNeeds, JSON.stringify([[...ragged], plain]), () =>
      this.compiled(this.textFor(ragged), plain),
    );
  }

  /** A user's text cannot be told that a binding is empty, so our print of its reading stands in for it then. */
  private textFor(ragged: ReadonlyMap<number, number>): Text {
    const kernel = kernelOf(this.source);
    if (ragged.size === 0 || kernel === undefined) return this.text;
    const faults = isWgsl(this.source) ? check(kernel).filter(({ warning }) => warning !== true) : [];
    if (faults.length > 0) throw kernelError('refused', kernel.name, faults);
    return printed(legalise(kernel, { ...this.target, ragged }).kernel);
  }

  private compiled(text: Text, plain: readonly number[]): Promise<Variant> {
    return remembered(this.byText, plain.join() + text.text, async () => ({
      ...(await compile(this.device, text, plain)),
      slots: text.bindings,
    }));
  }
}

const printed = (kernel: Legalised['kernel']): Text => ({
  name: kernel.name,
  text: textOf(kernel),
  entry: 'main',
  constants: {},
  bindings: bindingsOf(kernel),
});
