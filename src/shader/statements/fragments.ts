/** Matrix fragments, which the invocations of a subgroup hold between them. The whole workgroup must reach each statement. */
import type { FragmentAddress } from '../../ir/statement.js';
import type { ArrayType, Float, FragmentType } from '../../types/type.js';
import { indexed } from './address.js';
import type { Exp, Operand } from '../expressions/exp-types.js';
import { memoryOf } from '../expressions/exp.js';
import type { ArrayMemory } from './memory.js';
import { effect, effectValue, type Shader } from '../program.js';
import type { Ref } from './ref.js';
import { type Site, siteOf } from '../site.js';
import { type Draft, termOf } from '../term.js';

/** How a matrix lies in an array. */
export interface MatrixLayout {
  /** Elements from one row to the next, or from one column to the next. */
  readonly stride: Operand<'u32'>;
  /** Row-major by default. */
  readonly order?: FragmentAddress['order'];
}

const addressed = (
  memory: ArrayMemory,
  { stride, order = 'row-major' }: MatrixLayout,
  at: Site,
): Pick<Draft<'fragmentLoad'>, 'at' | keyof FragmentAddress> => ({
  at,
  place: indexed(memoryOf(memory), 0),
  stride: termOf(stride, 'u32', at),
  order,
});

/** Loads a fragment that starts at an array's element 0. Use `offset` to start elsewhere, alike across the subgroup. */
export function loadFragment<const T extends FragmentType>(
  type: T,
  from: NoInfer<ArrayMemory<T['element']>>,
  layout: MatrixLayout,
): Shader<Exp<T>> {
  return effectValue({ kind: 'fragmentLoad', type, ...addressed(from, layout, siteOf(loadFragment)) });
}

/** Stores a result from an array's element 0 on. */
export function storeFragment<S extends Float>(
  to: Ref<ArrayType<S>>,
  value: NoInfer<Exp<FragmentType<'result', S>>>,
  layout: MatrixLayout,
): Shader<void> {
  return effect({
    kind: 'fragmentStore',
    ...addressed(to, layout, siteOf(storeFragment)),
    value: termOf(value, 'f32'),
  });
}

/** `left * right + addend`, summed in the addend's precision: f16 factors may have an f32 sum. */
export function multiplyFragments<I extends Float, R extends FragmentType<'result'>>(
  left: Exp<FragmentType<'left', I>>,
  right: NoInfer<Exp<FragmentType<'right', I>>>,
  addend: Exp<R>,
): Shader<Exp<R>> {
  const operands = { left: termOf(left, 'f32'), right: termOf(right, 'f32'), addend: termOf(addend, 'f32') };
  return effectValue({ kind: 'fragmentMultiply', type: addend.type, at: siteOf(multiplyFragments), ...operands });
}
