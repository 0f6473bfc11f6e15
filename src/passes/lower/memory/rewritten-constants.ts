/**
 * NVIDIA's Vulkan compiler takes a local or private array that only ever holds constants for a constant table, so that
 * a load at a run-time index sees a store which has yet to happen. Such an array gets one more store, at a run-time
 * index, which never runs. Other arrays are left alone, since that store would keep them out of registers.
 */
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { remembered } from '../../../ir/cached.js';
import type { Kernel } from '../../../ir/kernel.js';
import type { Id, Place, Statement, Step } from '../../../ir/statement.js';
import { blocksOf, operandsOf } from '../../../ir/traversal/walk.js';
import type { Emitter } from '../../emitter.js';
import { rewrite } from '../../rewrite.js';
import { indexesVariable } from '../search.js';

/** Positions in source order. What is inside a loop spans the whole loop. */
interface Span {
  from: number;
  to: number;
}

interface Access {
  readonly place: Place;
  readonly span: Span;
  /** The members and elements on the way to the first run-time index. */
  readonly part: readonly number[];
  /** Whether its index or its stored value is one that no compiler can know. */
  readonly varies: boolean;
  readonly isConditional: boolean;
}

const folds = new Set<Statement['kind']>(['constant', 'apply', 'member', 'for', 'variable', 'store', 'load', 'call']);
const anyTime: Span = { from: -Infinity, to: Infinity };

function accessesOf(kernel: Kernel): Record<'load' | 'store', Access[]> {
  const { definitions, functions, globals } = symbolsOf(kernel);
  const found: Record<'load' | 'store', Access[]> = { load: [], store: [] };
  const isOwn = (root: Id): boolean => (globals.get(root)?.space ?? 'private') === 'private';
  const varying = new Set(
    kernel.globals.filter(({ id, space }) => !isOwn(id) && space !== 'constant').map(({ id }) => id),
  );
  /** The parameters that some call gives a value which does not vary. */
  const known = new Set<Id>();
  let position = 0;

  function partOf({ path }: Place): number[] {
    const fixed = path.map((step) => {
      const index = 'member' in step ? undefined : definitions.get(step.index);
      return 'member' in step ? step.member : index?.kind === 'constant' ? Number(index.value) : -1;
    });
    return fixed.includes(-1) ? fixed.slice(0, fixed.indexOf(-1)) : fixed;
  }

  function visit(body: readonly Statement[], loop: Span | undefined, isConditional: boolean, isCalled: boolean): void {
    for (const statement of body) {
      const span = loop ?? { from: ++position, to: position };
      const read = [...operandsOf(statement), ...(statement.kind === 'load' ? [statement.place.root] : [])];
      const varies = !folds.has(statement.kind) || read.some((id) => varying.has(id));
      if (varies && 'id' in statement && statement.id !== undefined) varying.add(statement.id);
      if (statement.kind === 'call')
        functions
          .get(statement.callee)
          ?.parameters.forEach(({ id }, i) => varying.has(statement.args[i] as Id) || known.add(id));
      if (statement.kind === 'variable' && varies)
        found.store.push({ place: { root: statement.id, path: [] }, span, part: [], varies, isConditional });
      if ((statement.kind === 'load' || statement.kind === 'store') && isOwn(statement.place.root)) {
        const { place } = statement;
        if (varies && statement.kind === 'store') varying.add(place.root);
        const when = isCalled && globals.has(place.root) ? anyTime : span;
        found[statement.kind].push({ place, span: when, part: partOf(place), varies, isConditional });
      }
      const repeats = statement.kind === 'for' || statement.kind === 'loop';
      for (const block of blocksOf(statement))
        visit(block, repeats ? span : loop, isConditional || (varies && statement.kind !== 'block'), isCalled);
      if (repeats) span.to = Math.max(span.to, span.from + 0.5);
    }
  }

  visit(kernel.body, undefined, false, false);
  // A function comes before its callers, so this meets each call before its callee.
  for (const { parameters, body } of [...kernel.functions].reverse()) {
    for (const { id } of parameters) if (!known.has(id)) varying.add(id);
    visit(body, undefined, false, true);
  }
  return found;
}

/** One load at a run-time index from each array that is at risk. */
function loadsAtRisk(kernel: Kernel): Access[] {
  if (!indexesVariable(kernel)) return [];
  const { load, store } = accessesOf(kernel);
  const arrays = new Map<string, Access[]>();
  for (const each of load.filter(({ part, place }) => part.length < place.path.length)) {
    const key = [each.place.root, ...each.part].join();
    remembered(arrays, key, () => []).push(each);
  }
  return [...arrays.values()].flatMap((loads) => {
    const { place, part } = loads[0] as Access;
    const stores = store.filter(
      (each) => each.place.root === place.root && each.part.every((step, i) => step === (part[i] ?? step)),
    );
    const isSafe = stores.some(({ varies, span }) => varies && loads.some((each) => span.from < each.span.to));
    const isLate = stores.some(
      ({ isConditional, span }) => isConditional || loads.some((each) => each.span.from < span.to),
    );
    return isLate && !isSafe ? loads.slice(0, 1) : [];
  });
}

export const rewritesConstants = (kernel: Kernel): boolean => loadsAtRisk(kernel).length > 0;

/** Its condition and its indices are uniform, so the variable stays as uniform as it was. */
function storeNever(emit: Emitter, { place, part }: Access): void {
  const index = emit.member(emit.builtin('workgroupId'), 0);
  emit.if(emit.apply('ge', index, emit.member(emit.builtin('workgroupCount'), 0)), () => {
    const target = { root: place.root, path: [...part.map((member): Step => ({ member })), { index }] };
    emit.store(target, emit.construct(emit.typeOf(target)));
  });
}

export function guardRewrittenConstants(kernel: Kernel): Kernel {
  const loads = loadsAtRisk(kernel);
  if (loads.length === 0) return kernel;
  const guard = (emit: Emitter, isOf: (root: Id) => boolean): void =>
    loads.filter(({ place }) => isOf(place.root)).forEach((load) => storeNever(emit, load));
  return rewrite(
    kernel,
    (statement, emit) => {
      if (statement.kind !== 'variable') return undefined;
      emit.push(statement);
      guard(emit, (root) => root === statement.id);
      return null;
    },
    { enter: (emit, definition) => definition ?? guard(emit, (root) => symbolsOf(kernel).globals.has(root)) },
  );
}
