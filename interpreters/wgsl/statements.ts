/** Prints the statements of a legalised kernel. Each rule tells how control can leave its statement, as WGSL reckons it. */
import { Exit } from '../../src/ir/analysis/exits.js';
import { type AtomicAccess, type Id, type Place, type Statement, visit } from '../../src/ir/statement.js';
import { placeType } from '../../src/ir/traversal/walk.js';
import { isStruct, partType } from '../../src/types/inspect.js';
import type { Type } from '../../src/types/type.js';
import type { Body, Rules } from './body.js';
import { builtinName, builtinsOf } from './builtins.js';
import { type Control, controlRules } from './control.js';
import { atom, call, compound, MEMORY, part, unary, type Expression } from './expression.js';
import { printApply, safeIndex } from './operators.js';

export const capitalised = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);

/** A reference to a place. Its `reads` are those of loading from it. */
export function reference({ root, path }: Place, body: Body, adjust = (index: Expression) => index): Expression {
  const { module } = body;
  const global = module.symbols.globals.get(root);
  const indices: Expression[] = [];
  let [text, type] = [module.spell(root), module.typeOf(root)];
  for (const step of path) {
    const index = 'index' in step ? adjust(safeIndex(body.use(step.index), type, body)) : undefined;
    if (index !== undefined) indices.push(index);
    text += module.selector(type, 'member' in step ? step.member : (index as Expression).text);
    type = partType(type, 'member' in step ? step.member : 0) as Type;
  }
  const isFixed = indices.every(({ constant }) => constant !== undefined);
  const { reads } = compound(text, indices);
  if (global === undefined) return { ...atom(text), reads: [...reads, root], cheap: isFixed };
  if (global.space === 'constant') return { ...compound(text, indices), constant: isFixed ? [NaN] : undefined };
  return { ...compound(text, []), reads: global.space === 'uniform' ? reads : [...reads, MEMORY] };
}

/** The name of the member or the global that a place ends in. */
function nameOf({ root, path }: Place, { module }: Body): string | undefined {
  const [last, parent] = [path.at(-1), placeType(module.typeOf(root), { path: path.slice(0, -1) }) as Type];
  if (last === undefined) return `${module.spell(root)}_value`;
  return 'member' in last && isStruct(parent) ? parent.fields[last.member]?.name : undefined;
}

type Valued = Statement & { readonly id?: Id; readonly label?: string };

/** A rule for a value that has no effect. */
export const pure =
  <S extends Valued & { readonly id: Id }>(
    print: (statement: S, body: Body) => Expression,
    hint?: (statement: S, body: Body) => string | undefined,
  ) =>
  (statement: S, body: Body): number => {
    body.define(statement.id, print(statement, body), statement.label, hint?.(statement, body));
    return Exit.next;
  };

/** A rule for a call that stays where it is. WGSL wants the unused result of some builtins assigned to `_`. */
export const effect =
  <S extends Valued>(print: (statement: S, body: Body) => Expression, discard = '') =>
  (statement: S, body: Body): number => {
    const { text } = print(statement, body);
    const name = statement.id !== undefined && body.isUsed(statement.id) ? body.name(statement.label) : undefined;
    body.emit(`${name === undefined ? discard : `let ${name} = `}${text};`);
    if (name !== undefined) body.define(statement.id as Id, atom(name));
    return Exit.next;
  };

const atomic = effect<AtomicAccess>(({ op, place, args }, body) =>
  call(`atomic${capitalised(op)}`, [unary('&', reference(place, body)), ...args.map(body.use)]),
);

type PlainValue = 'constant' | 'builtin' | 'apply' | 'member' | 'length' | 'load';
export type PlainKind = Control | PlainValue | 'store' | 'variable' | 'atomic' | 'barrier' | 'call';

/** The rules that every page loads. rare-rules.ts and all-rules.ts have the rest. */
export const plainRules: Pick<Rules, PlainKind> = {
  ...controlRules(printStatements),
  constant: ({ id, type, value }, body) => {
    body.define(id, body.module.literal(type, Number(value)));
    return Exit.next;
  },
  builtin: pure(({ name }, { module }) => atom(builtinName(name, module))),
  apply: pure(printApply),
  member: pure(({ of, index }, body) => part(body.use(of), body.module.selector(body.module.typeOf(of), index))),
  length: pure(
    ({ place }, body) => ({ ...call('arrayLength', [unary('&', reference(place, body))]), reads: [] }),
    ({ place }, { module }) => `${module.spell(place.root)}_length`,
  ),
  load: pure(
    ({ place }, body) => reference(place, body),
    ({ place }, body) => nameOf(place, body),
  ),
  store: ({ place, value }, body) => {
    const [target, { text, binary }] = [reference(place, body).text, body.use(value)];
    const updates = binary?.left === target && /^([-+*/%&|^]|<<|>>)$/.test(binary.symbol);
    body.emit(`${target} ${updates ? `${binary.symbol}= ${binary.right}` : `= ${text}`};`, place.root);
    return Exit.next;
  },
  variable: ({ id, type, label, initial }, body) => {
    // Dawn does not zero a variable on each pass of a loop unless it has an initialiser.
    const value = initial === undefined ? body.module.construct(type, []) : body.use(initial);
    body.module.spellings.set(id, body.name(label));
    body.emit(`var ${body.module.spell(id)} = ${value.text};`);
    return Exit.next;
  },
  atomic,
  barrier: (statement, body) => {
    body.settleBefore(statement);
    body.emit(`${statement.scope === 'subgroup' ? 'workgroup' : statement.scope}Barrier();`);
    return Exit.next;
  },
  call: effect(({ callee, args }, body) => {
    const builtins = [...builtinsOf(callee, body.module)].map((name) => atom(builtinName(name, body.module)));
    return call(body.module.spell(callee), [...args.map(body.use), ...builtins]);
  }),
};

/** Prints statements up to the first that control cannot pass, and returns the `Exit`s of them all. */
export function printStatements(statements: readonly Statement[], body: Body): number {
  let exits: number = Exit.next;
  for (const statement of statements) {
    exits = (exits & ~Exit.next) | visit(body.rules, statement, body);
    if ((exits & Exit.next) === 0) break;
  }
  return exits;
}
