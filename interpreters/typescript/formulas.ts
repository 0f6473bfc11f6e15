/**
 * Finds how a program's quantities follow from one size, given their values at many sizes. A program is JavaScript, whose
 * arithmetic cannot be traced, so formulas are fitted. They are those of grids and tiles: a multiple of a term, plus a
 * constant, where a term is the size or an earlier formula divided by a constant and rounded.
 */

/** The size itself, or a count of tiles. */
export interface Term {
  readonly quotient?: { readonly of: Formula; readonly by: number; readonly rounding: 'ceil' | 'floor' };
}

/** `times * term + plus`. A constant has no term. */
export interface Formula {
  readonly term?: Term;
  readonly times: number;
  readonly plus: number;
}

const termAt = ({ quotient }: Term, size: number): number =>
  quotient === undefined ? size : Math[quotient.rounding](valueAt(quotient.of, size) / quotient.by);

export const valueAt = ({ term, times, plus }: Formula, size: number): number =>
  term === undefined ? plus : times * termAt(term, size) + plus;

/** How many tiles a buffer may have beyond those that it counts. */
const spareTiles = [0, 1, 2, 3, 4];

export const gcd = (a: number, b: number): number => (b === 0 ? Math.abs(a) : gcd(b, a % b));

/** The number from `least` to `most` that ends in the most binary zeros, as a tile's length is likely to. */
function roundest(least: number, most: number): number | undefined {
  for (let unit = 2 ** 40; unit >= 1; unit /= 2)
    if (Math.ceil(least / unit) * unit <= most) return Math.ceil(least / unit) * unit;
  return undefined;
}

class Fitter {
  private readonly terms: Term[] = [{}];
  /** What a new term may divide. */
  private readonly dividends: Formula[] = [{ term: this.terms[0], times: 1, plus: 0 }];

  constructor(private readonly sizes: readonly number[]) {}

  fit(values: readonly number[]): Formula | undefined {
    const [first = 0] = values;
    if (values.every((value) => value === first)) return { times: 0, plus: first };
    for (const term of this.terms) {
      const formula = this.multipleOf(term, values);
      if (formula !== undefined) return formula;
    }
    const step = values.reduce((divisor, value) => gcd(divisor, value - first), 0);
    for (const plus of spareTiles.map((spare) => (first % step) + spare * step))
      for (const rounding of ['ceil', 'floor'] as const)
        for (const of of this.dividends) {
          const counts = values.map((value) => (value - plus) / step);
          const by = this.divisor(of, counts, rounding);
          if (by === undefined) continue;
          const term = { quotient: { of, by, rounding } };
          this.terms.push(term);
          this.dividends.push({ term, times: 1, plus: 0 });
          return this.multipleOf(term, values);
        }
    return undefined;
  }

  private multipleOf(term: Term, values: readonly number[]): Formula | undefined {
    const own = this.sizes.map((size) => termAt(term, size));
    const [[term0 = 0], [value0 = 0]] = [own, values];
    const other = own.findIndex((each) => each !== term0);
    const times = ((values[other] ?? NaN) - value0) / ((own[other] ?? NaN) - term0);
    const formula = { term, times, plus: value0 - times * term0 };
    if (!Number.isInteger(times) || own.some((each, i) => times * each + formula.plus !== values[i])) return undefined;
    if (times > 0) this.dividends.push(formula);
    return formula;
  }

  /** Each count bounds the divisor from both sides. */
  private divisor(of: Formula, counts: readonly number[], rounding: 'ceil' | 'floor'): number | undefined {
    let [least, most] = [2, 2 ** 40];
    for (const [i, count] of counts.entries()) {
      // Rounding down is rounding the next number up, less one.
      const shift = rounding === 'floor' ? 1 : 0;
      const [dividend, up] = [valueAt(of, this.sizes[i] as number) + shift, count + shift];
      if (up < 0 || (up === 0) !== (dividend === 0)) return undefined;
      if (up > 0) least = Math.max(least, Math.ceil(dividend / up));
      if (up > 1) most = Math.min(most, Math.ceil(dividend / (up - 1)) - 1);
    }
    return roundest(least, most);
  }
}

/** A formula for each quantity that gives its value at every sample, or undefined if one has none. */
export function fitFormulas(samples: ReadonlyMap<number, readonly number[]>): Formula[] | undefined {
  const [fitter, rows] = [new Fitter([...samples.keys()]), [...samples.values()]];
  const known = new Map<string, Formula | undefined>();
  const columns = (rows[0] ?? []).map((_, quantity) => rows.map((row) => row[quantity] as number));
  const fit = (values: readonly number[]): Formula | undefined =>
    known.get(values.join()) ?? known.set(values.join(), fitter.fit(values)).get(values.join());
  // A quantity may follow from a term that only a later one brings.
  columns.forEach(fit);
  const formulas = columns.map(fit);
  return formulas.every((formula) => formula !== undefined) ? formulas : undefined;
}

/** The terms that formulas use, each after those that it needs. */
export function termsIn(formulas: readonly Formula[]): Term[] {
  const terms = new Set<Term>();
  const visit = ({ term }: Formula): void => {
    if (term?.quotient === undefined) return;
    visit(term.quotient.of);
    terms.add(term);
  };
  formulas.forEach(visit);
  return [...terms];
}

/** The first size from `from` to `to`, by `step`, at which a term is at least `value`; past `to` if there is none. */
function firstReaching(term: Term, value: number, from: number, to: number, step: number): number {
  let [below, reached] = [from - step, to + step];
  while (reached - below > step) {
    const middle = below + step * Math.floor((reached - below) / step / 2);
    if (termAt(term, middle) >= value) reached = middle;
    else below = middle;
  }
  return reached;
}

/** The sizes on both sides of the first and the last few steps of each term. A wrong divisor shows there. */
export function edgesOf(formulas: readonly Formula[], from: number, to: number, step: number): number[] {
  return termsIn(formulas)
    .flatMap((term) =>
      [1, 2, 3, 4]
        .flatMap((k) => [termAt(term, from) + k, termAt(term, to) + 1 - k])
        .map((value) => firstReaching(term, value, from, to, step)),
    )
    .flatMap((edge) => [edge - step, edge])
    .filter((size) => size >= from && size <= to);
}
