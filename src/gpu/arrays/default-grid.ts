/** The grid that `compute` takes when it is given none. It is read off the kernel, and refused where that would be a guess. */
import type { Kernel } from '../../ir/kernel.js';
import type { Id, Statement } from '../../ir/statement.js';
import { placesOf } from '../../ir/traversal/places.js';
import { walkKernel } from '../../ir/traversal/walk.js';
import { invalidArgument } from '../error.js';

/** An array among a kernel's storage bindings. */
export interface BoundArray {
  readonly name: string;
  readonly length: number;
  readonly isWritten: boolean;
}

/** What a kernel does with its invocation's number along x. */
interface Uses {
  /** The bindings that it indexes, and those whose length it is compared with. */
  readonly indexed: Set<string>;
  readonly guarded: Set<string>;
  readonly isUsed: boolean;
  readonly isCompared: boolean;
  /** Whether the kernel wants a grid that is wider along y or z. */
  readonly hasOtherAxes: boolean;
}

function usesOf(kernel: Kernel): Uses {
  const names = new Map(kernel.globals.map((global) => [global.id, 'name' in global ? global.name : '']));
  // The values that matter get a symbolic name: `globalId.0`, `localIndex`, `64`, or `#x` for the length of x.
  const symbols = new Map<Id, string>();
  const number = 'globalId.0';
  const is = (args: readonly Id[], first: string, ...second: string[]): boolean =>
    [0, 1].some((i) => symbols.get(args[i] as Id) === first && second.includes(symbols.get(args[1 - i] as Id) ?? ''));
  function symbolOf(statement: Statement): string | undefined {
    if (statement.kind === 'builtin') return statement.name;
    if (statement.kind === 'constant') return String(statement.value);
    if (statement.kind === 'length') return `#${names.get(statement.place.root)}`;
    if (statement.kind === 'member') return `${symbols.get(statement.of)}.${statement.index}`;
    if (statement.kind !== 'apply') return undefined;
    const { op, args } = statement;
    if (op === 'convert') return symbols.get(args[0] as Id);
    if (op === 'mul' && is(args, 'workgroupId.0', String(kernel.workgroup[0]))) return 'corner';
    return op === 'add' && is(args, 'corner', 'localIndex', 'localId.0') ? number : undefined;
  }

  const [indexed, guarded] = [new Set<string>(), new Set<string>()];
  let isCompared = false;
  walkKernel(kernel, (statement) => {
    const symbol = symbolOf(statement);
    if (symbol !== undefined && 'id' in statement) symbols.set(statement.id as Id, symbol);
    for (const { root, path } of placesOf(statement))
      if (path.some((step) => 'index' in step && symbols.get(step.index) === number))
        indexed.add(names.get(root) ?? '');
    if (statement.kind !== 'apply' || !['lt', 'le', 'gt', 'ge'].includes(statement.op)) return;
    const sides = statement.args.map((id) => symbols.get(id));
    if (!sides.includes(number)) return;
    isCompared = true;
    for (const side of sides) if (side?.startsWith('#') === true) guarded.add(side.slice(1));
  });
  const seen = [...symbols.values()];
  // A kernel that reads the number of workgroups adapts to the grid that it gets.
  const adapts = seen.includes('workgroupCount');
  const hasOtherAxes = !adapts && seen.some((symbol) => /^(global|workgroup)Id\.[12]$/.test(symbol));
  const isUsed = adapts || seen.includes('globalId') || seen.includes(number);
  return { indexed, guarded, isUsed, isCompared, hasOtherAxes };
}

/** An invocation for each element of the arrays that the kernel indexes by `globalId.x`. */
export function defaultInvocations(kernel: Kernel, arrays: readonly BoundArray[]): number {
  const refuse = (why: string): never => {
    throw invalidArgument(`Kernel "${kernel.name}" ${why}. Give { grid }.`);
  };
  const { indexed, guarded, isUsed, isCompared, hasOtherAxes } = usesOf(kernel);
  if (hasOtherAxes) refuse('uses more than one axis of its grid, and an array has only a length');
  const own = arrays.filter(({ name }) => indexed.has(name) || guarded.has(name));
  const candidates = own.length > 0 ? own : arrays;
  if (candidates.length === 0) refuse('has no array to take its grid from');

  const workgroupsFor = (length: number): number => Math.ceil(length / kernel.workgroup[0]);
  const longest = (some: readonly BoundArray[]): number => Math.max(0, ...some.map(({ length }) => length));
  const guards = candidates.filter(({ name }) => guarded.has(name));
  const invocations = longest(guards.length > 0 ? guards : candidates);
  if (!isUsed && workgroupsFor(invocations) > 1)
    refuse('does not use globalId, so the lengths of its arrays do not say how many workgroups it needs');
  const disagrees = ({ length, isWritten }: BoundArray): boolean =>
    guards.length > 0
      ? isWritten && workgroupsFor(length) > workgroupsFor(invocations)
      : workgroupsFor(length) < workgroupsFor(invocations);
  if (candidates.some(disagrees)) {
    const lengths = candidates.map(({ name, length }) => `${name} has ${length}`).join(', ');
    refuse(`could take its grid from arrays of different lengths: ${lengths}`);
  }
  // Where a guard stops surplus invocations, cover the first output too: it may be indexed in a way that is not seen here.
  return isCompared ? Math.max(invocations, arrays.find(({ isWritten }) => isWritten)?.length ?? 0) : invocations;
}
