/** Reductions across invocations that are right at any subgroup size, and the online softmax step. */
import { defer } from '../../free/free.js';
import { misuseAt } from '../../free/trace.js';
import { invocationsOf } from '../../ir/kernel.js';
import { array, type Type } from '../../types/type.js';
import { fold, when } from './control.js';
import type { Exp } from '../expressions/exp-types.js';
import { laneId, localIndex, subgroupCount, subgroupId, subgroupSize } from '../expressions/ids.js';
import { make } from '../expressions/make.js';
import { barrier, workgroupMemory } from './memory.js';
import { effectValue, located, type Shader, workgroupSize } from '../program.js';
import type { Numbers32, Words } from '../expressions/shapes.js';
import { optionsOf } from '../slips/options.js';
import { type Site, siteOf, TeamSite } from '../site.js';
import { termOf } from '../term.js';
import { subgroup } from './subgroup.js';

type NativeOperator = 'add' | 'mul' | 'min' | 'max' | 'and' | 'or' | 'xor';

const nativeOperators: readonly NativeOperator[] = ['add', 'mul', 'min', 'max', 'and', 'or', 'xor'];

/** An associative operator: the name of one that subgroups have, or a function, which need not commute. */
export type Combine<T extends Type> =
  ((earlier: Exp<T>, later: Exp<T>) => Exp<T>) | (T extends Words ? NativeOperator : 'add' | 'mul' | 'min' | 'max');

function functionOf<T extends Type>(combine: Combine<T>, at: Site): (earlier: Exp<T>, later: Exp<T>) => Exp<T> {
  if (typeof combine === 'function') return combine;
  if (!nativeOperators.includes(combine))
    throw misuseAt(at, `Combine with a function, or with ${nativeOperators.join(', ')}; got ${combine}.`);
  return (a, b) => (a as unknown as Exp<'u32'>)[combine as 'add'](b as never) as never;
}

const native = <T extends Type>(op: string, value: Exp<T>): Shader<Exp<T>> =>
  subgroup[op as 'add'](value as never) as never;

/**
 * Combines the values of a whole subgroup or, with `width`, of each team of that many lanes (a power of two, at most
 * the subgroup's size). Every lane gets the result. With a function or a width, all lanes of a team must be active.
 */
export function subgroupReduce<T extends Numbers32>(
  value: Exp<T>,
  combine: NoInfer<Combine<T>>,
  options: { readonly width?: number } = {},
): Shader<Exp<T>> {
  const at = siteOf(subgroupReduce);
  const { width } = optionsOf(options, at, ['width']);
  if (width !== undefined && !(width >= 1 && Number.isInteger(Math.log2(width))))
    throw misuseAt(at, `A team's width must be a power of two; got ${width}.`);
  const join = functionOf<T>(combine, at);
  if (width === undefined && typeof combine === 'string') return located(at, native(combine, value));
  const team = new TeamSite(subgroupReduce, width ?? 1);
  const exchange = (own: Exp<T>, distance: Exp<'u32'> | number): Shader<Exp<T>> =>
    defer(function* () {
      const args = [own.term, termOf(distance, 'u32', team)];
      const other = yield* effectValue<T>({ kind: 'subgroup', type: own.type, at: team, op: 'shuffleXor', args });
      if (typeof combine === 'string') return join(own, other);
      const first = laneId.and(distance).eq(0);
      return join(first.select(own, other), first.select(other, own));
    });
  const program = defer(function* () {
    if (width === undefined)
      return yield* fold(subgroupSize.countTrailingZeros(), value, (own, round) =>
        exchange(own, make('u32', 1).shl(round)),
      );
    let own = value;
    for (let distance = 1; distance < width; distance *= 2) own = yield* exchange(own, distance);
    return own;
  });
  return located(at, program);
}

/**
 * Combines the values of a whole workgroup, a function's operands in the order of `localIndex`. Every invocation must
 * reach it, and gets the result. It has barriers, and workgroup memory of its own for one value an invocation.
 */
export function workgroupReduce<T extends Type>(value: Exp<T>, combine: NoInfer<Combine<T>>): Shader<Exp<T>> {
  const at = siteOf(workgroupReduce);
  const join = functionOf<T>(combine, at);
  const program = defer(function* () {
    const count = invocationsOf({ workgroup: yield* workgroupSize });
    const partials = yield* workgroupMemory(array(value.type, count), { label: 'partials', uninitialized: true });
    let total: Exp<T>;
    if (typeof combine === 'string') {
      const partial = yield* native(combine, value);
      yield* when(yield* subgroup.elect(), partials.at(subgroupId).store(partial));
      yield* barrier();
      total = yield* fold({ from: 1, to: subgroupCount }, yield* partials.at(0).load(), function* (sum, i) {
        return join(sum, yield* partials.at(i).load());
      });
    } else {
      yield* partials.at(localIndex).store(value);
      for (let distance = 1; distance < count; distance *= 2) {
        yield* barrier();
        const left = localIndex.mul(2 * distance);
        yield* when(left.lt(count - distance), function* () {
          yield* partials
            .at(left)
            .store(join(yield* partials.at(left).load(), yield* partials.at(left.add(distance)).load()));
        });
      }
      yield* barrier();
      total = yield* partials.at(0).load();
    }
    // In a loop, the next pass must not overwrite what some still read.
    yield* barrier();
    return total;
  });
  return located(at, program);
}

/** A softmax's running state: the greatest score so far, and the sum of `exp(score - max)`. */
export type SoftmaxState = { readonly max: Exp<'f32'>; readonly sum: Exp<'f32'> };

const lowest = -(2 - 2 ** -23) * 2 ** 127;

/**
 * Takes one more score into a softmax. Whatever was accumulated so far is to be multiplied by `rescale`, and this
 * score's value by `weight`. Start from a sum of 0 and a max that is very low or minus infinity, as masked scores may be.
 */
export function softmaxStep(
  { max, sum }: SoftmaxState,
  score: Exp<'f32'>,
): { readonly state: SoftmaxState; readonly rescale: Exp<'f32'>; readonly weight: Exp<'f32'> } {
  const greatest = max.max(score);
  // While every score is masked, subtracting the infinite max from itself would give NaN.
  const origin = greatest.max(lowest);
  const [rescale, weight] = [max.sub(origin).exp(), score.sub(origin).exp()];
  return { state: { max: greatest, sum: sum.fma(rescale, weight) }, rescale, weight };
}
