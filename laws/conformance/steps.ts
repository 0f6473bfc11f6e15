/**
 * Random things to ask of an executor, as plain data that shrinks. A step names a resource by a number, taken modulo
 * how many have been made, so every sequence means something. Most steps are valid; some break one rule or several.
 */
import fc from 'fast-check';

/** A part of a buffer, in words. Without a `fault` it is made to fit. */
export interface Span {
  readonly buffer: number;
  readonly start: number;
  readonly words: number;
  readonly fault?: 'odd-offset' | 'odd-size' | 'past-the-end';
}

type Drawn<A> = A extends fc.Arbitrary<infer T> ? Readonly<T> : never;

/** Work that can be run or recorded. */
export type WorkStep = Drawn<(typeof work)[number]['arbitrary']>;
export type SequenceStep = Drawn<typeof anyStep>;

const seldom = <const A>(odds: number, ...values: A[]): fc.Arbitrary<A | undefined> =>
  fc.oneof({ weight: odds, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary: fc.constantFrom(...values) });

// Unbiased, or two spans would often name one buffer, and little work would be valid.
const choice = fc.noBias(fc.nat(59));
const salt = fc.nat(0xffff);
const words = fc.oneof(fc.nat(4), fc.integer({ min: 60, max: 200 }), fc.integer({ min: 60, max: 200 }));
const count = fc.oneof(
  { weight: 8, arbitrary: fc.integer({ min: 1, max: 3 }) },
  { weight: 1, arbitrary: fc.constant(0) },
);
const grid = fc.tuple(count, count, count);
const span: fc.Arbitrary<Span> = fc.record({
  buffer: choice,
  start: fc.nat(130),
  words,
  fault: seldom(30, 'odd-offset', 'odd-size', 'past-the-end'),
});

const step = <const K extends string, A extends object>(
  name: K,
  weight: number,
  fields: { [F in keyof A]: fc.Arbitrary<A[F]> },
): fc.WeightedArbitrary<{ do: K } & A> => ({
  weight,
  arbitrary: fc.record(fields).map((values) => ({ do: name, ...(values as A) })),
});

const work = [
  step('copy', 4, { from: span, to: span }),
  step('clear', 2, { span }),
  step('mix', 10, {
    source: span,
    target: span,
    factor: salt,
    // Absent for a grid that is read from a buffer.
    grid: fc.option(grid, { nil: undefined, freq: 4 }),
    fault: seldom(20, 'missing-binding', 'huge-grid'),
  }),
  step('fetch', 3, { texture: choice, target: span }),
] as const;

const side = fc.integer({ min: 1, max: 70 });
const newTexture = step('new-texture', 1, { width: side, height: fc.integer({ min: 1, max: 3 }) });
const record = step('record', 3, { work: fc.array(fc.oneof(...work), { maxLength: 4 }) });

const anyStep = fc.oneof(
  ...work,
  step('new', 5, {
    words,
    salt: fc.option(salt, { nil: undefined, freq: 2 }),
    fault: seldom(5, 'odd-size', 'huge', 'other-device'),
  }),
  step('write', 6, { span, salt }),
  step('read', 4, { span }),
  step('free', 2, { buffer: choice }),
  step('counts', 2, { grid }),
  newTexture,
  step('write-texture', 3, { texture: choice, salt, fault: seldom(8, 'short') }),
  step('read-texture', 1, { texture: choice }),
  step('free-texture', 1, { texture: choice }),
  record,
  step('replay', 5, { recording: choice }),
  step('time', 1, { recording: choice }),
  step('free-recording', 1, { recording: choice }),
  step('flush', 1, { wait: fc.boolean() }),
  step('usage', 1, {}),
  step('load-oversized', 1, {}),
  // Whole programs at once, each failed or aborted at the command of that index, if it has so many.
  step('programs', 1, {
    failures: fc.array(fc.noBias(fc.nat(12)), { minLength: 1, maxLength: 3 }),
    abort: fc.boolean(),
  }),
);

/** A sequence starts with something to work on, so that few of its steps are idle. */
export const sequences = (maxSteps: number): fc.Arbitrary<SequenceStep[]> =>
  fc
    .tuple(
      fc.array(step('new', 1, { words, salt, fault: fc.constant(undefined) }).arbitrary, { maxLength: 8 }),
      fc.array(newTexture.arbitrary, { maxLength: 2 }),
      fc.array(anyStep, { maxLength: maxSteps, size: 'max' }),
    )
    .map((parts) => parts.flat());
