/** A place in a case file, so that whatever is wrong there is reported with its line and its path. */
import { someOf } from '../../src/formats/error.js';
import { type JsonFile, placeIn } from '../../src/formats/json.js';
import { InputError } from '../target.js';

export class Field {
  /** One is made for every number of a file, so its path and its line are worked out only for an error. */
  constructor(
    private readonly file: JsonFile,
    private readonly step?: { readonly outer: Field; readonly key: string | number },
  ) {}

  at(key: string | number): Field {
    return new Field(this.file, { outer: this, key });
  }

  private get path(): (string | number)[] {
    return this.step === undefined ? [] : [...this.step.outer.path, this.step.key];
  }

  refuse(fault: string): never {
    const steps = this.path.map((key, depth) => (typeof key === 'number' ? `[${key}]` : depth === 0 ? key : `.${key}`));
    throw new InputError(
      `${placeIn(this.file, this.path)}: ${steps.length === 0 ? '' : `${steps.join('')}: `}${fault}.`,
    );
  }

  expected(what: string, got: unknown): never {
    const shown =
      got === undefined
        ? 'nothing'
        : JSON.stringify(got, (_, part: unknown) => (Array.isArray(part) ? part.slice(0, 60) : part));
    return this.refuse(`expected ${what}, got ${shown.length > 60 ? `${shown.slice(0, 57)}...` : shown}`);
  }
}

/** A value of a case file, and where it stands. */
export interface Placed<A = unknown> {
  readonly value: A;
  readonly field: Field;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 1; i <= a.length; i++) {
    const above = row;
    row = [i];
    for (let j = 1; j <= b.length; j++) {
      const replaced = (above[j - 1] ?? 0) + Number(a[i - 1] !== b[j - 1]);
      row.push(Math.min(replaced, (above[j] ?? 0) + 1, (row[j - 1] ?? 0) + 1));
    }
  }
  return row[b.length] ?? 0;
}

/** Says that there is no such `kind` of thing, and which is nearest or, if none is near, which there are. */
export function noSuch(kind: string, name: string, known: readonly string[]): string {
  const distance = (other: string): number =>
    editDistance(name.slice(0, 64).toLowerCase(), other.slice(0, 64).toLowerCase());
  const [nearest] = known.toSorted((a, b) => distance(a) - distance(b));
  const fault = `there is no ${kind} "${name}"`;
  if (nearest === undefined) return fault;
  const isNear = distance(nearest) <= Math.max(2, name.length / 2);
  return isNear ? `${fault}; the nearest is "${nearest}"` : `${fault}; there are only ${someOf(known, 24)}`;
}

/** The known name that `name` spells. Editors differ in how they compose accents, and that is not a misspelling. */
export const matchName = (field: Field, kind: string, name: string, known: readonly string[]): string =>
  known.find((other) => other === name) ??
  known.find((other) => other.normalize() === name.normalize()) ??
  field.refuse(noSuch(kind, name, known));
