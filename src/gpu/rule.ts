/** A program's own rule for its gradient. It is an annotation: only `isokernel/grad` reads it, and otherwise the program runs as it is. */
import { andThen, asVoid, type Body, callback, composed, fromBody, pure } from '../free/free.js';
import type { ArrayType, Float } from '../types/type.js';
import type { DeviceBuffer } from './device/buffer.js';
import { annotate, type Gpu, type GpuBlock, type GpuOperation, region } from './program.js';

/** Buffers by name. One that is `undefined` is absent. */
export type RuleBuffers = Readonly<Record<string, DeviceBuffer | undefined>>;

type GradientOf<B> = B extends undefined
  ? undefined
  : B extends DeviceBuffer<ArrayType<Float>>
    ? DeviceBuffer<ArrayType<'f32'>>
    : DeviceBuffer;

/** The gradient of each of these buffers, with every float an f32. */
export type Gradients<B> = { readonly [K in keyof B]: GradientOf<B[K]> };

type Needs = readonly (DeviceBuffer | undefined)[];
type None = Record<never, never>;

/** How a program is differentiated, in place of by its dispatches. */
export interface GradientRule<I = RuleBuffers, O = RuleBuffers, U = RuleBuffers> {
  /** For messages. */
  readonly name: string;
  /** What the program reads. */
  readonly inputs?: I;
  /** What it overwrites, each one wholly. Slice a buffer that is longer. */
  readonly outputs?: O;
  /** What it updates, or overwrites in part. */
  readonly inouts?: U;
  /** The buffers that `reverse` reads; by default, all of the above. It sees an output as it was after the program, and any other as it was before. */
  readonly needs?: Needs | ((needsGradient: (buffer: DeviceBuffer) => boolean) => Needs);
  /** Inputs for which `reverse` has no gradient. Where one of them needs it, `reverse` is not used. */
  readonly constants?: Needs;
  /**
   * Takes the gradients from after the program to before it. An input has one only if it needs one, and that starts as zeros.
   * An inout's is changed in place, and an output's may be spoilt.
   */
  readonly reverse?: (gradients: NoInfer<Partial<Gradients<I>> & Gradients<O> & Gradients<U>>) => GpuBlock<unknown>;
  /** Does what the program does, in steps that are easier to differentiate. Forward mode runs it, and so does reverse mode if there is no `reverse`. */
  readonly derivable?: () => GpuBlock<unknown>;
}

/** What `withRule` tells an interceptor. */
export interface RuleAnnotation {
  readonly tag: 'rule';
  readonly program: Gpu<unknown>;
  readonly rule: () => GradientRule;
}

/** The interceptor has run the program itself; or wants these steps run in its place; or, with undefined, the program. */
export type RuleAnswer = 'done' | (() => GpuBlock<unknown>) | undefined;

const asked = (answer: RuleAnswer, program: Gpu<unknown>): Gpu<unknown> =>
  answer === undefined ? program : answer === 'done' ? pure(undefined) : region(callback(answer));

/** A program with a rule for its gradient, which is made only where it is differentiated. There, what the program makes is freed when it ends. */
export function withRule<I extends RuleBuffers = None, O extends RuleBuffers = None, U extends RuleBuffers = None>(
  body: Body<GpuOperation, unknown>,
  rule: () => GradientRule<I, O, U>,
): Gpu<void> {
  const program = fromBody(body);
  const answered = andThen(annotate({ tag: 'rule', program, rule }), (answer) => asked(answer as RuleAnswer, program));
  return composed(asVoid(answered));
}
