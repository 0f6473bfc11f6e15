/**
 * Cuts the values of a size into spans, over each of which a program sends the same commands, and fits their quantities.
 * A span's end is found by doubling and bisection. It is then held to rehearsals at its ends, at each edge of a tile
 * that its formulas have near those, round each power of two, and at sizes spread over it. Last, since it is the dearest,
 * comes a search for sizes that the program treats apart.
 */
import { edgesOf, fitFormulas, type Formula, gcd, valueAt } from './formulas.js';
import type { Rehearsal } from './rehearsal.js';

export interface Range {
  readonly from: number;
  readonly to: number;
  readonly step: number;
}

/** Sizes that share their commands. */
export interface Span extends Range {
  /** At the last of them. */
  readonly rehearsal: Rehearsal;
  readonly formulas: readonly Formula[];
}

/** Gives undefined for a size that cannot run. */
export type Rehearse = (size: number) => Promise<Rehearsal | undefined>;

/** The sizes past so many are left out. */
const mostSpans = 16;
const spread = 48;
const nearEnds = 16;
const unbroken = 512;
const roundNumbers = [1, 3, 5, 7, 9].flatMap((digit) =>
  [2 ** 8, 2 ** 10, 2 ** 12, 2 ** 16, 1e3, 1e4, 1e5, 1e6].map((unit) => digit * unit),
);

/** Successive multiples of it fall evenly between 0 and 1, and give sizes of every remainder. */
const golden = (Math.sqrt(5) - 1) / 2;

function samplesIn({ from, to, step }: Range): number[] {
  const count = (to - from) / step;
  const shares = Array.from({ length: spread }, (_, i) => ((i + 1) * golden) % 1);
  const positions = [
    ...Array.from({ length: nearEnds }, (_, i) => [i, count - i]).flat(),
    ...shares.map((share, i) => Math.round(i % 2 === 0 ? share * count : count ** share)),
    ...Array.from({ length: 33 }, (_, power) =>
      [-1, 0, 1].map((off) => Math.round((2 ** power - from) / step) + off),
    ).flat(),
  ];
  return [...new Set(positions)].filter((i) => i >= 0 && i <= count).map((i) => from + i * step);
}

/**
 * Where a program may have a special case. An unbroken run of sizes has every remainder by a divisor up to its length. Past
 * that, the likely places are round numbers and those that the program's text names.
 */
function suspectsIn({ from, to, step }: Range, named: readonly number[]): number[] {
  const run = Array.from({ length: unbroken }, (_, i) => from + i * step);
  const marks = [...named, ...roundNumbers]
    .map((mark) => (mark * step) / gcd(mark, step))
    .map((mark) => mark * Math.max(1, Math.ceil(from / mark)));
  const beside = named.flatMap((mark) => [-1, 0, 1].map((off) => step * (Math.round(mark / step) + off)));
  return [...run, ...marks, ...beside].filter((size) => size >= from && size <= to && size % step === 0);
}

/** By bisection, between a size of which it is true and one of which it is not. */
async function lastThat(
  holds: (size: number) => Promise<boolean>,
  from: number,
  end: number,
  step: number,
): Promise<number> {
  let [last, past] = [from, end];
  while (past - last > step) {
    const middle = last + step * Math.floor((past - last) / step / 2);
    if (await holds(middle)) last = middle;
    else past = middle;
  }
  return last;
}

const explains = (formulas: readonly Formula[], samples: ReadonlyMap<number, readonly number[]>): boolean =>
  [...samples].every(
    ([size, values]) =>
      values.length === formulas.length && formulas.every((formula, i) => valueAt(formula, size) === values[i]),
  );

class Survey {
  private readonly seen = new Map<number, Rehearsal | undefined>();

  constructor(
    private readonly rehearse: Rehearse,
    private readonly named: readonly number[],
  ) {}

  async at(size: number): Promise<Rehearsal | undefined> {
    if (!this.seen.has(size)) this.seen.set(size, await this.rehearse(size));
    return this.seen.get(size);
  }

  async isAlike(size: number, other: number): Promise<boolean> {
    // Zero is apart, since a count of tiles is often at least 1.
    return (size === 0) === (other === 0) && (await this.at(size))?.outline === (await this.at(other))?.outline;
  }

  /** The last size before `unlike` that is like the first. */
  private async bisect(from: number, unlike: number, step: number): Promise<number> {
    let [like, past] = [from, unlike];
    for (let stride = step; like + stride < past; stride *= 2)
      if (await this.isAlike(from, like + stride)) like += stride;
      else past = like + stride;
    return lastThat((size) => this.isAlike(from, size), like, past, step);
  }

  /** The last size of the longest start of a range that has formulas, as the sizes before a grid reaches its cap do. */
  private async lastFitting(range: Range): Promise<number | undefined> {
    const samples = [...this.quantitiesIn(range)].sort(([a], [b]) => a - b);
    const fitOf = (count: number): Formula[] | undefined => fitFormulas(new Map(samples.slice(0, count)));
    if (samples.length <= nearEnds || fitOf(nearEnds) === undefined) return undefined;
    const count = await lastThat((each) => Promise.resolve(fitOf(each) !== undefined), nearEnds, samples.length, 1);
    const [formulas = [], [last = 0] = [], [past = 0] = []] = [fitOf(count), samples[count - 1], samples[count]];
    const fits = async (size: number): Promise<boolean> =>
      explains(formulas, new Map([[size, (await this.at(size))?.quantities ?? []]]));
    return lastThat(fits, last, past, range.step);
  }

  private async firstUnlike(from: number, sizes: readonly number[]): Promise<number | undefined> {
    for (const size of sizes.toSorted((a, b) => a - b)) if (!(await this.isAlike(from, size))) return size;
    return undefined;
  }

  private quantitiesIn({ from, to, step }: Range): Map<number, readonly number[]> {
    const inside = [...this.seen].filter(([size]) => size >= from && size <= to && (size - from) % step === 0);
    return new Map(inside.map(([size, rehearsal]) => [size, rehearsal?.quantities ?? []]));
  }

  /** The span that a range starts with. It has no formulas if it cannot run, or if none fit. */
  async spanFrom({ from, to: last, step }: Range): Promise<Range | Span> {
    let range = { from, to: await this.bisect(from, last + step, step), step };
    let formulas: Formula[] = [];
    for (;;) {
      const trials = [
        ...samplesIn(range),
        ...edgesOf(formulas, from, range.to, step),
        ...(formulas.length > 0 ? suspectsIn(range, this.named) : []),
        ...this.quantitiesIn(range).keys(),
      ];
      const [unlike, rehearsal] = [await this.firstUnlike(from, trials), await this.at(range.to)];
      if (unlike !== undefined) {
        [range, formulas] = [{ from, to: await this.bisect(from, unlike, step), step }, []];
        continue;
      }
      if (rehearsal === undefined) return range;
      const samples = this.quantitiesIn(range);
      if (explains(formulas, samples)) return { ...range, rehearsal, formulas };
      const fitted = fitFormulas(samples);
      const to = fitted === undefined ? await this.lastFitting(range) : range.to;
      if (to === undefined) return range;
      [range, formulas] = [{ from, to, step }, fitted ?? []];
    }
  }
}

async function spansBy(survey: Survey, range: Range, typical: number): Promise<Span[] | undefined> {
  const { to, step } = range;
  const near = (count: number): number => Math.min(to, Math.max(range.from, typical + count * step));
  // A quick test that the commands do not change with each step.
  const isSteady = async (way: number): Promise<boolean> =>
    near(3 * way) !== typical &&
    (await survey.isAlike(typical, near(way))) &&
    (await survey.isAlike(typical, near(3 * way)));
  if (!(await isSteady(-1)) && !(await isSteady(1))) return undefined;
  const spans: (Range | Span)[] = [];
  for (let { from } = range; from <= to && spans.length < mostSpans; from = (spans.at(-1) as Range).to + step)
    spans.push(await survey.spanFrom({ from, to, step }));
  const fitted = spans.filter((span) => 'formulas' in span);
  return fitted.some((span) => span.from <= typical && typical <= span.to) ? fitted : undefined;
}

/**
 * The spans of a range that can be emitted, among which is the `typical` size; undefined if there are no such. Where the
 * commands depend on a remainder, as for vector loads, only multiples of a power of two are taken. `named` are the numbers
 * in the program's text.
 */
export async function spansOf(
  rehearse: Rehearse,
  range: Range,
  typical: number,
  named: readonly number[],
): Promise<Span[] | undefined> {
  const survey = new Survey(rehearse, named);
  for (let step = range.step; step <= 256 * range.step && typical % step === 0; step *= 2) {
    const multiples = { from: Math.ceil(range.from / step) * step, to: range.to - (range.to % step), step };
    const spans = await spansBy(survey, multiples, typical);
    if (spans !== undefined) return spans;
  }
  return undefined;
}
