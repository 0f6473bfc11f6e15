/**
 * The `wgsl` template. Its fixed text is parsed once, with a placeholder name for each interpolated value. Each use
 * gives the tree to the WGSL reader, which types it and folds its constants, and turns what the reader emits into terms.
 */
import type { ExpressionElem } from 'wesl/core';
import { misuse, misuseAt } from '../../free/trace.js';
import { cached } from '../../ir/cached.js';
import type { Type } from '../../types/type.js';
import { leafOf } from '../../wgsl/expressions/numbers.js';
import { Refusal, refuse } from '../../wgsl/refusal.js';
import { parse } from '../../wgsl/syntax/parse.js';
import type { Exp } from '../expressions/exp-types.js';
import { conditionOf } from '../expressions/exp.js';
import { type Site, siteOf } from '../site.js';
import type { Literal, Term } from '../term.js';
import { isType, placeholder, Reading, type Template } from './reading.js';

/** What can stand in `${}`: a value, an array of values, a type, or a function from expressions to an expression. */
export type Interpolated = Exp | Literal | Type | readonly Interpolated[] | ((...args: never) => Exp);

/** A template tag for expressions of type `T`. */
export type WgslTemplate<T extends Type> = (text: TemplateStringsArray, ...values: readonly Interpolated[]) => Exp<T>;

const opening = 'const e = ';

/** Spaces keep the name apart from the text beside it. It is as wide as `shown`, so that a caret lines up. */
const [spaced, shown] = [` ${placeholder}  `, '${…}'];

const textOf = (strings: TemplateStringsArray): string => opening + strings.raw.join(spaced);

/** A call site always passes the same array of strings. */
const templateOf = cached((strings: TemplateStringsArray): Template => {
  const text = textOf(strings);
  const { declarations, fault } = parse(`${text}\n;`);
  if (fault !== undefined) throw fault;
  const [only, another] = declarations;
  if (only?.kind !== 'const' || another !== undefined)
    refuse({ start: text.indexOf(';') }, 'a template holds one expression');
  let end = opening.length;
  const offsets = strings.raw.slice(0, -1).map((part) => (end += part.length + spaced.length) - spaced.length + 1);
  return { root: only.init as ExpressionElem, offsets };
});

/** What a JavaScript programmer may have meant, by what is on the faulty line and is never WGSL. */
const hints: readonly (readonly [RegExp, string])[] = [
  [/\*\*/, ' WGSL writes a power as pow(x, y).'],
  [/\?/, ' WGSL writes c ? t : f as select(f, t, c).'],
  [/[=!]==/, ' WGSL compares with == and !=.'],
  [/Math\./, " WGSL's functions have no Math. before them."],
];

/** The refusal on its line of the user's file, and that line of the template with a caret. */
function errorOf({ message, where }: Refusal, strings: TemplateStringsArray, at: Site): TypeError {
  const text = textOf(strings).slice(opening.length).replaceAll(spaced, shown);
  const offset = Math.min(Math.max(('start' in where ? where.start : 0) - opening.length, 0), text.trimEnd().length);
  const before = text.slice(0, offset).split('\n');
  const [row, column] = [before.length - 1, before.at(-1)?.length ?? 0];
  const place = row === 0 || at.line === 0 ? at : { file: at.file, line: at.line + row, column: column + 1 };
  const cause = message
    .replace(/(is not declared).*/, '$1. A JavaScript value goes inside $${}')
    .replace("';' after const declaration", 'an operator')
    .replaceAll(placeholder, shown);
  const line = text.split('\n')[row] ?? '';
  const [, hint = ''] = hints.find(([sign]) => sign.test(line)) ?? [];
  const caret = `${(before.at(-1) ?? '').replace(/[^\t]/g, ' ')}^`;
  return misuseAt(place, `In this wgsl template, ${cause}.${hint}\n  ${line}\n  ${caret}`);
}

function read(strings: TemplateStringsArray, values: readonly unknown[], type: Type, at: Site): Term {
  // Before parsing, since `${a} ${'+'} ${b}` would otherwise be told as a syntax error.
  const text = values.find((value) => typeof value === 'string' && !isType(value)) as string | undefined;
  if (text !== undefined)
    throw misuseAt(
      at,
      `Interpolated text is never code, and this is the string ${JSON.stringify(text.slice(0, 40))}. Interpolate an expression, a number, a type or a function.`,
    );
  const template = templateOf(strings);
  // JavaScript cannot tell 1 from 1u or 1.0, so `select(${low}, ${high}, c)` has the first type that fits. Integers go
  // first, since an f32 would drop the low bits of a large one.
  let first: Refusal | undefined;
  for (const picked of new Set(['i32', 'u32', leafOf(type) ?? 'f32', 'f32'] as const))
    try {
      return new Reading(template, values, at, picked).result(type);
    } catch (error) {
      if (first === undefined && !(error instanceof Refusal)) throw error;
      first ??= error as Refusal;
    }
  throw first as Refusal;
}

/**
 * An expression of that type in WGSL's syntax: ``wgsl(f32)`${m} / (1 - pow(0.9, ${t}))` ``. Precedence, typing and
 * built-in functions are WGSL's, and a JavaScript number is like a literal with no suffix. A fault is thrown at once.
 */
export function wgsl<const T extends Type>(type: T): WgslTemplate<T> {
  if (!isType(type)) throw misuse(wgsl, 'wgsl takes the type of the result first, as in wgsl(f32)`${x} + 1`.');
  return function tag(strings, ...values) {
    if (!Array.isArray((strings as Partial<TemplateStringsArray> | undefined)?.raw))
      throw misuse(
        tag,
        'wgsl(type) is a template tag: write wgsl(f32)`${x} + 1`, with no parentheses around the text.',
      );
    const at = siteOf(tag);
    try {
      return conditionOf(read(strings, values, type, at), at, 'wgsl');
    } catch (error) {
      throw error instanceof Refusal ? errorOf(error, strings, at) : error;
    }
  };
}
