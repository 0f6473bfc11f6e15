/**
 * Matrix fragments in shapes that the device lacks. If one of its shapes divides all that the kernel uses, each fragment
 * becomes an array of those. Otherwise its columns are dealt out to the lanes of the subgroup, and products are loops.
 */
import type { Abilities, MatrixShape } from '../../../ir/abilities.js';
import { remembered } from '../../../ir/cached.js';
import { invocationsOf, type FunctionDefinition, type Kernel } from '../../../ir/kernel.js';
import type { FragmentAddress, Id, Place } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { containsType, isFragment, range, showType } from '../../../types/inspect.js';
import { array, type FragmentType, type Type } from '../../../types/type.js';
import type { Emitter } from '../../emitter.js';
import { rewrite } from '../../rewrite.js';
import { into, mapTypes, splitPlace, typeMapper, withU32 } from '../toolkit.js';
import { typesIn } from '../search.js';

type Target = Pick<Abilities, 'matrices' | 'subgroupSize'>;
type Triple<A> = readonly [A, A, A];

/** One way to hold fragments, and their operations in its terms. */
interface Scheme {
  type(fragment: FragmentType): Type;
  fill(emit: Emitter, fragment: FragmentType, value: Id): Id;
  load(emit: Emitter, fragment: FragmentType, address: FragmentAddress): Id;
  store(emit: Emitter, fragment: FragmentType, address: FragmentAddress, value: Id): void;
  multiply(emit: Emitter, fragments: Triple<FragmentType>, values: Triple<Id>): Id;
}

function elementOf(emit: Emitter, { place, stride, order }: FragmentAddress, row: Id, column: Id): Place {
  const [memory, first] = splitPlace(emit, place);
  const [major, minor] = order === 'row-major' ? [row, column] : [column, row];
  const line = emit.apply('add', first, emit.apply('mul', major, emit.bitcast('u32', stride)));
  return into(memory, { index: emit.apply('add', line, minor) });
}

/** The piece of a fragment that a shape handles at once. */
const tileOf = (fragment: FragmentType, { m, n, k }: MatrixShape): FragmentType => ({
  ...fragment,
  rows: fragment.use === 'right' ? k : m,
  columns: fragment.use === 'left' ? k : n,
});

function divides(shape: MatrixShape, fragment: FragmentType): boolean {
  const { rows, columns } = tileOf(fragment, shape);
  const element = fragment.use === 'result' ? shape.result : shape.input;
  return fragment.element === element && fragment.rows % rows === 0 && fragment.columns % columns === 0;
}

/** Tiles go row by row. */
function tiled(shape: MatrixShape): Scheme {
  const across = (fragment: FragmentType): number => fragment.columns / tileOf(fragment, shape).columns;
  const count = (fragment: FragmentType): number => (across(fragment) * fragment.rows) / tileOf(fragment, shape).rows;
  const type = (fragment: FragmentType): Type => array(tileOf(fragment, shape), count(fragment));
  const each = (emit: Emitter, fragment: FragmentType, tile: (index: number) => Id): Id =>
    emit.construct(type(fragment), range(count(fragment)).map(tile));
  const addressOf = (emit: Emitter, fragment: FragmentType, address: FragmentAddress, i: number): FragmentAddress => {
    const { rows, columns } = tileOf(fragment, shape);
    const [row, column] = [Math.floor(i / across(fragment)) * rows, (i % across(fragment)) * columns];
    const place = elementOf(emit, address, emit.u32(row), emit.u32(column));
    return { place, stride: address.stride, order: address.order };
  };
  return {
    type,
    fill: (emit, fragment, value) => each(emit, fragment, () => emit.construct(tileOf(fragment, shape), [value])),
    load: (emit, fragment, address) =>
      each(emit, fragment, (i) =>
        emit.value({ kind: 'fragmentLoad', type: tileOf(fragment, shape), ...addressOf(emit, fragment, address, i) }),
      ),
    store(emit, fragment, address, value) {
      for (const i of range(count(fragment)))
        emit.effect({ kind: 'fragmentStore', value: emit.member(value, i), ...addressOf(emit, fragment, address, i) });
    },
    multiply: (emit, [leftType, , result], [left, right, addend]) =>
      each(emit, result, (i) =>
        range(across(leftType)).reduce(
          (sum, k) =>
            emit.value({
              kind: 'fragmentMultiply',
              type: tileOf(result, shape),
              left: emit.member(left, Math.floor(i / across(result)) * across(leftType) + k),
              right: emit.member(right, k * across(result) + (i % across(result))),
              addend: sum,
            }),
          emit.member(addend, i),
        ),
      ),
  };
}

/** Column `c` is held by lane `c % lanes`, as its `c / lanes`th. Further lanes of the subgroup hold copies. */
function dealt(lanes: number): Scheme {
  const products = new Map<string, FunctionDefinition>();
  const share = ({ columns }: FragmentType): number => Math.ceil(columns / lanes);
  const type = (fragment: FragmentType): Type => array(fragment.element, share(fragment) * fragment.rows);
  const repeat = (emit: Emitter, count: number, build: (counter: Id) => void): void =>
    emit.for(emit.u32(0), emit.u32(count), build);
  /** One flat loop: compilers unroll a nest of short ones whole, which takes them minutes when one lane holds all. */
  const eachSlot = (emit: Emitter, fragment: FragmentType, visit: (slot: Id, row: Id, held: Id) => void): void =>
    repeat(emit, share(fragment) * fragment.rows, (slot) =>
      visit(slot, withU32(emit, 'rem', slot, fragment.rows), withU32(emit, 'div', slot, fragment.rows)),
    );
  const eachElement = (emit: Emitter, fragment: FragmentType, visit: (slot: Id, row: Id, column: Id) => void): void =>
    eachSlot(emit, fragment, (slot, row, held) => {
      const lane = lanes === 1 ? emit.u32(0) : withU32(emit, 'rem', emit.builtin('laneId'), lanes);
      const column = emit.apply('add', withU32(emit, 'mul', held, lanes), lane);
      emit.if(withU32(emit, 'lt', column, fragment.columns), () => visit(slot, row, column));
    });
  const product = (emit: Emitter, fragments: Triple<FragmentType>): FunctionDefinition =>
    emit.function('multiply_fragments', fragments.map(type), (...values) => {
      const [leftType, rightType, result] = fragments;
      const [left, right, sums] = fragments.map((fragment, i) =>
        emit.variable(type(fragment), values[i], fragment.use),
      ) as unknown as Triple<Place>;
      const read = (place: Place, { rows }: FragmentType, row: Id, held: Id): Id => {
        const index = emit.apply('add', withU32(emit, 'mul', held, rows), row);
        return emit.convert(result.element, emit.load(into(place, { index })));
      };
      eachSlot(emit, result, (index, row, held) => {
        const sum = emit.variable(result.element, emit.load(into(sums, { index })), 'sum');
        repeat(emit, leftType.columns, (k) => {
          const own = read(left, leftType, row, withU32(emit, 'div', k, lanes));
          const args = [own, withU32(emit, 'rem', k, lanes)];
          const factor =
            lanes === 1 ? own : emit.value({ kind: 'subgroup', type: result.element, op: 'shuffle', args });
          const before = emit.load(sum);
          emit.store(sum, emit.apply('add', before, emit.apply('mul', factor, read(right, rightType, k, held))));
        });
        emit.store(into(sums, { index }), emit.load(sum));
      });
      return emit.load(sums);
    });
  return {
    type,
    fill: (emit, fragment, value) =>
      emit.construct(type(fragment), Array<Id>(share(fragment) * fragment.rows).fill(value)),
    load(emit, fragment, address) {
      const held = emit.variable(type(fragment), undefined, fragment.use);
      eachElement(emit, fragment, (index, row, column) =>
        emit.store(into(held, { index }), emit.load(elementOf(emit, address, row, column))),
      );
      return emit.load(held);
    },
    store(emit, fragment, address, value) {
      const held = emit.variable(type(fragment), value, fragment.use);
      emit.if(withU32(emit, 'lt', emit.builtin('laneId'), lanes), () =>
        eachElement(emit, fragment, (index, row, column) =>
          emit.store(elementOf(emit, address, row, column), emit.load(into(held, { index }))),
        ),
      );
    },
    multiply(emit, fragments, values) {
      const definition = remembered(products, fragments.map(showType).join(), () => product(emit, fragments));
      return emit.call(definition, ...values);
    },
  };
}

function fragmentsOf(kernel: Kernel): FragmentType[] {
  const found = new Map<string, FragmentType>();
  for (const type of typesIn(kernel))
    containsType(type, (part) => isFragment(part) && found.set(showType(part), part).size === 0);
  return [...found.values()];
}

/** Undefined if the device takes the fragments as they are. */
function schemeFor(kernel: Kernel, { matrices, subgroupSize }: Target): Scheme | undefined {
  const fragments = fragmentsOf(kernel);
  const { definitions, types } = symbolsOf(kernel);
  const isNative = (...together: FragmentType[]): boolean =>
    matrices.some((shape) =>
      together.every(
        (fragment) => divides(shape, fragment) && showType(tileOf(fragment, shape)) === showType(fragment),
      ),
    );
  const hasProducts = (): boolean =>
    [...definitions.values()].every(
      (each) =>
        each.kind !== 'fragmentMultiply' ||
        isNative(...[each.left, each.right, each.addend].map((id) => types.get(id) as FragmentType)),
    );
  if (fragments.length === 0 || (fragments.every((fragment) => isNative(fragment)) && hasProducts())) return undefined;
  const [largest] = matrices
    .filter((shape) => fragments.every((fragment) => divides(shape, fragment)))
    .sort((a, b) => b.m * b.n * b.k - a.m * a.n * a.k);
  if (largest !== undefined) return tiled(largest);
  // The largest power of two that divides the workgroup: even its last subgroup has that many lanes.
  const invocations = invocationsOf(kernel);
  return dealt(Math.min(subgroupSize?.min ?? 1, invocations & -invocations));
}

/** Afterwards, every fragment has one of `matrices`' shapes, though it may lie in an array. */
export function lowerFragments(kernel: Kernel, abilities: Target): Kernel {
  const scheme = schemeFor(kernel, abilities);
  if (scheme === undefined) return kernel;
  const original = new Map(symbolsOf(kernel).types);
  const fragmentOf = (id: Id): FragmentType => original.get(id) as FragmentType;
  const map = typeMapper((type) => (isFragment(type) ? scheme.type(type) : type), true);
  return rewrite(mapTypes(kernel, map), (statement, emit) => {
    if (statement.kind === 'fragmentStore') {
      scheme.store(emit, fragmentOf(statement.value), statement, statement.value);
      return null;
    }
    if (statement.kind !== 'apply' && statement.kind !== 'fragmentLoad' && statement.kind !== 'fragmentMultiply')
      return undefined;
    const fragment = fragmentOf(statement.id);
    const replaced = (id: Id): Id => (original.set(id, fragment), id);
    if (statement.kind === 'fragmentLoad') return replaced(scheme.load(emit, fragment, statement));
    if (statement.kind === 'fragmentMultiply') {
      const { left, right, addend } = statement;
      return replaced(scheme.multiply(emit, [fragmentOf(left), fragmentOf(right), fragment], [left, right, addend]));
    }
    const [value] = statement.args;
    const fills = statement.op === 'construct' && isFragment(fragment) && value !== undefined;
    return fills ? replaced(scheme.fill(emit, fragment, value)) : undefined;
  });
}
