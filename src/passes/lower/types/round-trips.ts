/** Drivers take a conversion to f16 and back for no change at all, even through a variable, a vector or a call. */
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { cached, remembered } from '../../../ir/cached.js';
import type { Kernel } from '../../../ir/kernel.js';
import type { Id, Statement } from '../../../ir/statement.js';
import { walk } from '../../../ir/traversal/walk.js';
import { isMatrix, scalarIn } from '../../../types/inspect.js';
import { rewrite } from '../../rewrite.js';

/** The conversions to f32 of a value that may be a copy of a conversion to f16. The kernel must carry no values. */
export const roundTripsIn = /* @__PURE__ */ cached((kernel: Kernel): ReadonlySet<Id> => {
  const { functions, globals } = symbolsOf(kernel);
  /** Where each value or variable is copied to. A function's id stands for its result. */
  const copies = new Map<Id, Id[]>();
  const [narrowed, widenings] = [new Set<Id>(), new Map<Id, Id>()];
  function copy(from: Id | undefined, to: Id | undefined): void {
    if (from !== undefined && to !== undefined) remembered(copies, from, () => []).push(to);
  }
  function note(each: Statement, within: Id | undefined): void {
    if (each.kind === 'member') copy(each.of, each.id);
    else if (each.kind === 'variable') copy(each.initial, each.id);
    else if (each.kind === 'load') copy(each.place.root, each.id);
    else if (each.kind === 'return') copy(each.value, within);
    else if (each.kind === 'store' && (globals.get(each.place.root)?.space ?? 'private') === 'private')
      copy(each.value, each.place.root);
    else if (each.kind === 'call') {
      each.args.forEach((arg, i) => copy(arg, functions.get(each.callee)?.parameters[i]?.id));
      copy(each.callee, each.id);
    } else if (each.kind === 'apply') {
      const { op, type, id, args } = each;
      if (op === 'construct' || op === 'index' || op === 'select') for (const arg of args) copy(arg, id);
      else if (op === 'convert' && scalarIn(type) === 'f16') narrowed.add(id);
      else if (op === 'convert' && scalarIn(type) === 'f32' && !isMatrix(type)) widenings.set(id, args[0] as Id);
    }
  }
  for (const { id, body } of kernel.functions) walk(body, (each) => note(each, id));
  walk(kernel.body, (each) => note(each, undefined));
  for (const id of narrowed) for (const to of copies.get(id) ?? []) narrowed.add(to);
  const isHalf = (id: Id): boolean => scalarIn(symbolsOf(kernel).types.get(id)) === 'f16';
  return new Set([...widenings].filter(([, of]) => narrowed.has(of) && isHalf(of)).map(([id]) => id));
});

/** Rounds the result of each again, which a driver keeps. */
export const keepRoundTrips = (kernel: Kernel): Kernel =>
  rewrite(kernel, (statement, emit) =>
    statement.kind === 'apply' && roundTripsIn(kernel).has(statement.id)
      ? emit.apply('quantizeToF16', emit.convert(statement.type, statement.args[0] as Id))
      : undefined,
  );
