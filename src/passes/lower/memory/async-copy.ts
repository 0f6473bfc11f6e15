/**
 * Async copies become plain ones. A short copy loads where it starts and stores as late as it may, just before the next
 * wait or the end of its block, so that the work between still hides the load.
 */
import { Exit, exitsOf } from '../../../ir/analysis/exits.js';
import type { Kernel } from '../../../ir/kernel.js';
import type { CopyAsync, Id, If, Place, Statement } from '../../../ir/statement.js';
import { mapBlocks, mapBodies, mapOperands } from '../../../ir/traversal/map.js';
import { operandsOf, holds } from '../../../ir/traversal/walk.js';
import { numericOf, range } from '../../../types/inspect.js';
import { isFloat, isWord } from '../../../types/scalars.js';
import type { Emitter } from '../../emitter.js';
import { rewrite, type Rewriter } from '../../rewrite.js';
import { isAsyncCopying } from '../../../ir/analysis/needs.js';
import { someStatement } from '../search.js';
import { elementAt, into, multiplesIn, splitPlace, withU32 } from '../toolkit.js';

const WIDE = 4;
const MOST_UNROLLED = 16;

/** Writes the loads, and answers with the stores that are still to be written. */
function copy(
  emit: Emitter,
  { to, from, count, valid }: CopyAsync,
  isMultiple: ReturnType<typeof multiplesIn>,
): Statement[] {
  const element = emit.typeOf(from);
  const isAligned = ({ path }: Place): boolean =>
    path.slice(-1).every((step) => 'index' in step && isMultiple(step.index, WIDE));
  const isWide = (isFloat(element) || isWord(element)) && count % WIDE === 0 && isAligned(to) && isAligned(from);
  const width = isWide ? WIDE : 1;
  const type = isWide ? numericOf(element, WIDE) : element;
  const view = isWide ? 'wide' : undefined;
  const [[target, targetStart], [source, sourceStart]] = [splitPlace(emit, to), splitPlace(emit, from)];

  const loadAt = (offset: Id): Statement => {
    const index = emit.apply('add', sourceStart, offset);
    const load = (): Id => emit.value({ kind: 'load', type, place: into(source, { index }), view });
    const guarded = (limit: Id): Id => {
      const copied = emit.variable(type, undefined, 'copied');
      const exists = (i: number): Id => emit.apply('lt', withU32(emit, 'add', offset, i), limit);
      const partly = (): void => {
        for (const i of range(isMultiple(limit, width) ? 0 : width - 1))
          emit.if(exists(i), () =>
            emit.store(into(copied, { member: i }), emit.load(elementAt(emit, source, index, i))),
          );
      };
      emit.if(exists(width - 1), () => emit.store(copied, load()), partly);
      return emit.load(copied);
    };
    const value = valid === undefined ? load() : guarded(valid);
    const place = into(target, { index: emit.apply('add', targetStart, offset) });
    return { kind: 'store', at: emit.at, place, value, view };
  };
  if (count <= MOST_UNROLLED) return range(count / width).map((i) => loadAt(emit.u32(i * width)));
  emit.for(emit.u32(0), emit.u32(count), (offset) => emit.push(loadAt(offset)), emit.u32(width));
  return [];
}

/** Whether copies that started before it must be done first: it may wait for them, or leave their block. */
const endsCopies = (statement: Statement): boolean =>
  holds([statement], ({ kind }) => kind === 'waitCopies' || kind === 'call') || exitsOf(statement) !== Exit.next;

/** Carries a branch's stores out of it in variables, and answers with a second branch that makes them. */
function postponed(emit: Rewriter, branch: If, stores: readonly Statement[]): Statement {
  const then = emit.block(() => emit.statements(branch.then));
  const carriers = new Map<Id, Place>();
  for (const id of stores.flatMap(operandsOf).filter((id) => definedIn(then, id)))
    carriers.set(id, emit.variable(emit.typeOf(id), undefined, 'carried'));
  const handovers = emit.block(() => carriers.forEach((place, id) => emit.store(place, id)));
  emit.push({ ...branch, then: [...then, ...handovers] });
  const carried = (id: Id): Id => (carriers.has(id) ? emit.load(carriers.get(id) as Place) : id);
  return { ...branch, then: emit.block(() => stores.forEach((store) => emit.push(mapOperands(store, carried)))) };
}

const definedIn = (body: readonly Statement[], id: Id): boolean =>
  body.some((statement) => 'id' in statement && statement.id === id);

/** Only the innermost branch round a copy. */
const isGuardedCopy = (statement: Statement): boolean =>
  statement.kind === 'if' &&
  statement.otherwise.length === 0 &&
  statement.then.some(({ kind }) => kind === 'copyAsync') &&
  !statement.then.some(isGuardedCopy) &&
  !endsCopies(statement);

/** Copies that are provably aligned move four elements at a time, through `wide` views. */
export function lowerAsyncCopies(kernel: Kernel): Kernel {
  if (!someStatement(kernel, isAsyncCopying)) return kernel;
  // Copies share their list of stores with a wait of our own, which stands where those belong.
  const stores = new Map<Statement, Statement[]>();
  const marked = (body: readonly Statement[]): Statement[] => {
    const list: Statement[] = [];
    let pending: Statement[] | undefined;
    const add = (statement: Statement): void => {
      list.push(statement);
      stores.set(statement, (pending ??= []));
    };
    const finish = (): void => {
      add({ kind: 'waitCopies', pending: 0 });
      pending = undefined;
    };
    for (const statement of body) {
      if (pending !== undefined && endsCopies(statement)) finish();
      if (statement.kind === 'copyAsync') add({ ...statement });
      else if (isGuardedCopy(statement)) add(mapBlocks(statement, marked));
      else list.push(mapBlocks(statement, marked));
    }
    if (pending !== undefined) finish();
    return list;
  };
  const isMultiple = multiplesIn(kernel);
  return rewrite(mapBodies(kernel, marked), (statement, emit) => {
    const pending = stores.get(statement);
    if (pending === undefined) return isAsyncCopying(statement) ? null : undefined;
    if (statement.kind === 'copyAsync') pending.push(...copy(emit, statement, isMultiple));
    else if (statement.kind !== 'if') for (const store of pending) emit.push(store);
    else {
      const inner = stores.get(statement.then.at(-1) as Statement) as Statement[];
      pending.push(postponed(emit, { ...statement, then: statement.then.slice(0, -1) }, inner));
    }
    return null;
  });
}
