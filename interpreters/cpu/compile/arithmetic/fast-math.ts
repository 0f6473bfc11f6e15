/**
 * Finds float code that a compiler may erase. WGSL lets it assume that there is no NaN, and reassociate. Each value gets
 * two hashes, as in value numbering: one of its form, and one that adds and subtracts as the value does. The second is
 * 0 for whatever is 0 in real arithmetic, such as the error term of a compensated sum.
 */
import { remembered } from '../../../../src/ir/cached.js';
import type { Finding } from '../../../../src/ir/finding.js';
import type { Kernel } from '../../../../src/ir/kernel.js';
import type { Operator } from '../../../../src/ir/operations/operators.js';
import type { Apply, Id, Place, Statement } from '../../../../src/ir/statement.js';
import { symbolsOf } from '../../../../src/ir/analysis/symbols.js';
import { blocksOf } from '../../../../src/ir/traversal/walk.js';
import { mixed } from '../../machine/mix.js';
import { scalarIn } from '../../../../src/types/inspect.js';
import { isFloat } from '../../../../src/types/scalars.js';

const selfComparison: Finding = {
  kind: 'fast-math',
  warning: true,
  message:
    'compares a float with itself. A WGSL compiler may assume that there is no NaN and fold the test, so the outcome depends on the device. Test the bits instead: a NaN has (bits & 0x7fffffff) > 0x7f800000.',
};

const cancellation: Finding = {
  kind: 'fast-math',
  warning: true,
  message:
    'computes a rounding error, as a Kahan or two-float sum does, which is 0 in real arithmetic. A WGSL compiler may reassociate and erase it, so the accuracy depends on the device. Sum in a tree or in integers, or multiply the rounded sum by a uniform that holds 1.',
};

const hash = (state: number, part: number): number => mixed((Math.imul(mixed(state), 31) + part + 0x9e3779b9) | 0);

interface Hashes {
  readonly form: number;
  readonly sum: number;
}

const opaque = (form: number): Hashes => ({ form, sum: form });

/** No finding is possible without one of these on floats. */
const telltales: readonly Operator[] = ['sub', 'neg', 'eq', 'ne'];

class Numbering {
  readonly findings = new Map<Id, Finding>();
  private readonly hashes = new Map<Id, Hashes>();
  private readonly words = new Map<unknown, number>();
  /** For each variable: a number for its contents, and the last store if that is sure to have happened. */
  private readonly contents = new Map<Id, { readonly version: number; readonly place?: number; readonly value?: Id }>();
  private readonly stored: Id[] = [];
  private version = 0;
  private oldest = 0;

  constructor(private readonly isOnFloats: (statement: Apply) => boolean) {}

  /** Knows nothing more of what variables hold. */
  forget(): void {
    this.contents.clear();
    this.oldest = ++this.version;
  }

  follow(body: readonly Statement[]): void {
    const start = this.stored.length;
    for (const statement of body) this.see(statement);
    for (const root of this.stored.slice(start)) this.contents.set(root, { version: ++this.version });
  }

  private see(statement: Statement): void {
    if (statement.kind === 'apply') this.hashes.set(statement.id, this.apply(statement));
    else if (statement.kind === 'constant') {
      const form = this.word(statement.value);
      this.hashes.set(statement.id, { form, sum: statement.value === 0 ? 0 : form });
    } else if (statement.kind === 'builtin') this.hashes.set(statement.id, opaque(this.word(statement.name)));
    else if (statement.kind === 'member')
      this.hashes.set(statement.id, opaque(hash(this.of(statement.of).form, statement.index)));
    else if (statement.kind === 'load') {
      const place = this.place(statement.place, statement.view);
      const last = this.contents.get(statement.place.root);
      const value = last?.place === place ? last.value : undefined;
      this.hashes.set(
        statement.id,
        value === undefined ? opaque(hash(last?.version ?? this.oldest, place)) : this.of(value),
      );
    } else if (statement.kind === 'store') this.store(statement.place, statement.value, statement.view);
    else if (statement.kind === 'variable') this.store({ root: statement.id, path: [] }, statement.initial);
    else {
      if (['loop', 'for', 'call', 'barrier', 'uniformLoad', 'fragmentStore'].includes(statement.kind)) this.forget();
      for (const block of blocksOf(statement)) this.follow(block);
    }
  }

  private apply(statement: Apply): Hashes {
    const { op, id, args } = statement;
    const a = this.of(args[0] ?? -1);
    const b = this.of(args[1] ?? -1);
    let form = this.pair(op, a.form, b.form);
    for (let i = 2; i < args.length; i++) form = hash(form, this.of(args[i] as Id).form);
    if (op === 'convert' || op === 'bitcast' || op === 'construct') form = hash(form, this.word(statement.type));
    if (!(telltales.includes(op) || op === 'add' || op === 'fma') || !this.isOnFloats(statement)) return opaque(form);
    if (op === 'neg') return { form, sum: -a.sum | 0 };
    if (op === 'eq' || op === 'ne') {
      if (a.form === b.form) this.findings.set(id, selfComparison);
      return opaque(form);
    }
    const left = op === 'fma' ? this.pair('mul', a.form, b.form) : a.sum;
    const sum = (left + (op === 'fma' ? this.of(args[2] as Id).sum : op === 'sub' ? -b.sum : b.sum)) | 0;
    if (sum === 0 && left !== 0 && (op === 'fma' || !(this.isTrivial(a, b) || this.isTrivial(b, a))))
      this.findings.set(id, cancellation);
    return { form, sum };
  }

  /** `x - x` and `x + -x` hold no rounding error. */
  private isTrivial(a: Hashes, b: Hashes): boolean {
    return a.form === b.form || a.form === this.pair('neg', b.form, this.of(-1).form);
  }

  private pair(op: Operator, a: number, b: number): number {
    const swaps = (op === 'add' || op === 'mul') && a > b;
    return hash(hash(this.word(op), swaps ? b : a), swaps ? a : b);
  }

  private store(place: Place, value: Id | undefined, view?: string): void {
    this.contents.set(place.root, { version: ++this.version, place: this.place(place, view), value });
    this.stored.push(place.root);
  }

  private place({ root, path }: Place, view: string | undefined): number {
    return path.reduce(
      (state, step) => hash(state, 'member' in step ? step.member : this.of(step.index).form),
      hash(root, this.word(view)),
    );
  }

  private of(id: Id): Hashes {
    return this.hashes.get(id) ?? opaque(hash(-2, id));
  }

  private word(word: unknown): number {
    return remembered(this.words, word, () => hash(-1, this.words.size));
  }
}

/** The findings, by the id of the value that may be erased. */
export function fastMathIn(kernel: Kernel): ReadonlyMap<Id, Finding> {
  const { definitions, types } = symbolsOf(kernel);
  const isOnFloats = ({ args: [first = -1] }: Apply): boolean => isFloat(scalarIn(types.get(first)));
  const numbering = new Numbering(isOnFloats);
  const isTelltale = (each: Statement): boolean =>
    each.kind === 'apply' && telltales.includes(each.op) && isOnFloats(each);
  if ([...definitions.values()].some(isTelltale))
    for (const { body } of [...kernel.functions, kernel]) {
      numbering.forget();
      numbering.follow(body);
    }
  return numbering.findings;
}
