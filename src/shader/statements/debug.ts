/** Printing and assertions. The evaluator always runs them; a GPU leaves them out unless it was opened with `debug`. */
import { misuse, misuseAt } from '../../free/trace.js';
import { isArray, isStruct } from '../../types/inspect.js';
import type { Exp } from '../expressions/exp-types.js';
import { globalId } from '../expressions/ids.js';
import { make } from '../expressions/make.js';
import { when } from './control.js';
import { effect, located, type Shader } from '../program.js';
import { type Site, siteOf } from '../site.js';
import { type Literal, member, type Term, termOf } from '../term.js';

/** Which invocations print. */
export interface PrintOptions {
  /** Only the one with this `globalId`. Coordinates that are left out are 0. */
  readonly invocation: number | readonly [x: number, y?: number, z?: number];
}

type Printable = Exp | Literal | string;

/** One line holds at most this many scalars, vectors and matrices. */
const mostValues = 1024;

/** Structs and arrays are spelt out here, part by part, so that a back end prints nothing but numbers. */
function lineOf(text: TemplateStringsArray | string, values: readonly Printable[], at: Site): Shader<void> {
  const [first = '', ...rest] = typeof text === 'string' ? [text] : text;
  const parts = [first];
  const args: Term[] = [];
  const write = (words: string): number => parts.push(`${parts.pop() ?? ''}${words}`);
  function spell(term: Term): void {
    const { type } = term;
    if (args.length === mostValues || (isArray(type) && type.length === undefined))
      throw misuseAt(
        at,
        `A line prints at most ${mostValues} values, and no array of run-time size. Print the elements in a loop.`,
      );
    if (!isStruct(type) && !isArray(type)) {
      args.push(term);
      parts.push('');
      return;
    }
    write(isStruct(type) ? '{' : '[');
    for (let i = 0; i < (isStruct(type) ? type.fields.length : (type.length ?? 0)); i++) {
      write(`${i === 0 ? '' : ', '}${isStruct(type) ? `${type.fields[i]?.name ?? ''}: ` : ''}`);
      spell(member(term, i, at));
    }
    write(isStruct(type) ? '}' : ']');
  }
  values.forEach((value, i) => {
    if (typeof value === 'object') spell(termOf(value, 'f32'));
    else write(String(value));
    write(rest[i] ?? '');
  });
  return effect({ kind: 'print', at, parts, args });
}

/** Prints a line from each invocation that gets here: ``yield* print`x = ${x}` ``. */
export function print(text: TemplateStringsArray, ...values: readonly Printable[]): Shader<void>;
/** Prints from one invocation alone: ``yield* print({ invocation: 3 })`x = ${x}` ``. */
export function print(
  options: PrintOptions,
): (text: TemplateStringsArray, ...values: readonly Printable[]) => Shader<void>;
export function print(first: TemplateStringsArray | PrintOptions, ...values: readonly Printable[]): unknown {
  if (typeof first === 'string' || Array.isArray(first))
    return lineOf(first as TemplateStringsArray, values, siteOf(print));
  const id = [(first as PrintOptions).invocation].flat();
  if (id.length < 1 || id.length > 3 || !id.every((axis) => axis !== undefined && axis >>> 0 === axis))
    throw misuse(print, "print's invocation is a globalId: a whole number from 0 up, or up to three in an array.");
  const [x = 0, y = 0, z = 0] = id;
  return function line(text: TemplateStringsArray, ...given: readonly Printable[]) {
    const at = siteOf(line);
    return located(at, when(globalId.eq(make('vec3<u32>', x, y, z)).all(), lineOf(text, given, at)));
  };
}

/** Makes an `assertion` finding where the condition does not hold. */
export function assert(condition: Exp<'bool'>, message = 'assertion failed'): Shader<void> {
  return effect({ kind: 'assert', at: siteOf(assert), message, condition: termOf(condition, 'bool') });
}
