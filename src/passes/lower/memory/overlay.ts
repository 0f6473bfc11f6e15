/**
 * Sums that leave subgroup matrices only after a tile's last use pass through that tile's memory, and need none of their own.
 * That decides how many workgroups share a multiprocessor. Subgroup matrices may lie in an array of any type, so the tile
 * becomes an array of words, which halves and sums both pass through unchanged.
 */
import { overlayOf } from '../../../ir/analysis/overlay.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import type { Kernel } from '../../../ir/kernel.js';
import type { Id, Place, Statement, Store } from '../../../ir/statement.js';
import { blocksOf, holds } from '../../../ir/traversal/walk.js';
import { byteSize, roundUp } from '../../../types/layout.js';
import { array } from '../../../types/type.js';
import { placeAt, rewrite } from '../../rewrite.js';
import { multiplesIn, splitPlace, withU32 } from '../toolkit.js';

/** A store of 4 halves, or two that fill 16 aligned bytes. `words` are what each was cast from, unless it is zeros. */
interface StoreRun {
  readonly stores: readonly [Store, ...Store[]];
  readonly words: readonly (Id | 'zeros')[];
}

/** The runs, by each of their stores. */
type Runs = ReadonlyMap<Statement, StoreRun>;

/** Halves that were never words have runs only if it `packs` them, which is slow without a bitcast. */
function runsIn(kernel: Kernel, packs: boolean): Runs {
  const [{ definitions, types }, isMultiple] = [symbolsOf(kernel), multiplesIn(kernel)];
  const applied = (id: Id | undefined, op: string): readonly Id[] | undefined => {
    const definition = definitions.get(id as Id);
    return definition?.kind === 'apply' && definition.op === op ? definition.args : undefined;
  };
  const wordsOf = (store: Statement | undefined): Id | 'zeros' | undefined => {
    if (store?.kind !== 'store' || store.view !== 'wide' || types.get(store.value) !== 'vec4<f16>') return undefined;
    if (applied(store.value, 'construct')?.length === 0) return 'zeros';
    return applied(store.value, 'bitcast')?.[0] ?? (packs ? store.value : undefined);
  };
  const areAdjacent = ([first, second]: readonly [Store, Store]): boolean => {
    const [start, next] = [first, second].map(({ place }) => (place.path.at(-1) as { readonly index?: Id }).index);
    const [base, further] = applied(next, 'add') ?? [];
    const distance = definitions.get(further as Id);
    const isNext = base === start && distance?.kind === 'constant' && distance.value === 4;
    return first.place.root === second.place.root && isNext && isMultiple(start as Id, 8);
  };
  const runs = new Map<Statement, StoreRun>();
  const survey = (body: readonly Statement[]): void => {
    const effects = body.filter(({ kind }) => kind !== 'apply' && kind !== 'constant' && kind !== 'member');
    for (const [position, first] of effects.entries()) {
      blocksOf(first).forEach(survey);
      const stores = [first, effects[position + 1]] as unknown as readonly [Store, Store];
      const words = stores.flatMap((store) => wordsOf(store) ?? []);
      if (words.length === 2 && areAdjacent(stores)) for (const store of stores) runs.set(store, { stores, words });
      else if (!runs.has(first) && wordsOf(first) !== undefined)
        runs.set(first, { stores: [stores[0]], words: words.slice(0, 1) });
    }
  };
  survey(kernel.body);
  return runs;
}

/** Fragments must have been lowered to the device's own, whose rows are aligned. `limit` is the device's workgroup memory. */
export function overlaySums(kernel: Kernel, limit = Infinity): Kernel {
  if (!holds(kernel.body, ({ kind }) => kind === 'fragmentStore')) return kernel;
  const bytes = kernel.globals.reduce(
    (sum, each) => sum + (each.space === 'workgroup' ? roundUp(byteSize(each.type), 16) : 0),
    0,
  );
  const findAmong = (runs: Runs) => {
    const found = overlayOf(kernel, (each) => runs.has(each));
    return found && { ...found, runs };
  };
  const found = findAmong(runsIn(kernel, false)) ?? (bytes > limit ? findAmong(runsIn(kernel, true)) : undefined);
  if (found === undefined) return kernel;
  const { sums, tile, runs } = found;

  // Every access must be as wide as the narrowest store, for the array to become one of vectors.
  const isNarrow = [...runs.values()].some(({ stores }) => stores.length === 1 && stores[0].place.root === tile.id);
  const shared = { ...tile, type: array('u32', byteSize(tile.type) / 4) };
  const globals = kernel.globals.flatMap((global) => (global === sums ? [] : global === tile ? shared : global));
  return rewrite({ ...kernel, globals }, (statement, emit) => {
    if (!('place' in statement) || ![tile.id, sums.id].includes(statement.place.root)) return undefined;
    const inWords = (count: Id): Id => (statement.place.root === tile.id ? withU32(emit, 'div', count, 2) : count);
    const placeOf = (place: Place): Place => placeAt(tile.id, inWords(splitPlace(emit, place)[1]));
    const joined = (parts: readonly Id[]): Id =>
      parts.length === 1 ? (parts[0] as Id) : emit.construct('vec4<u32>', parts);
    if (statement.kind === 'load') {
      const first = splitPlace(emit, statement.place)[1];
      const parts = (isNarrow ? [first, withU32(emit, 'add', first, 2)] : [first]).map((index) =>
        emit.value({ ...statement, type: isNarrow ? 'vec2<u32>' : 'vec4<u32>', place: placeAt(tile.id, index) }),
      );
      return emit.bitcast(statement.type, joined(parts));
    }
    if ('stride' in statement)
      emit.keep({ ...statement, place: placeOf(statement.place), stride: inWords(statement.stride) });
    const run = runs.get(statement);
    if (run?.stores.at(-1) !== statement) return null;
    const pairs = run.words.map((words) =>
      words === 'zeros' ? emit.construct('vec2<u32>') : emit.bitcast('vec2<u32>', words),
    );
    emit.keep({ ...run.stores[0], place: placeOf(run.stores[0].place), value: joined(pairs) });
    return null;
  });
}
