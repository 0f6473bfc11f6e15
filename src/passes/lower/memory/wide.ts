/**
 * `wide` accesses, for a target that cannot view one array as another type. An array of scalars becomes an array of
 * vectors where no access can tell; elsewhere a wide access becomes one access for each component.
 */
import { remembered } from '../../../ir/cached.js';
import type { Global, Kernel } from '../../../ir/kernel.js';
import type { Id, Load, Place, Store } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { placesOf } from '../../../ir/traversal/places.js';
import { walkKernel } from '../../../ir/traversal/walk.js';
import { isArray, numericOf, partCount, range } from '../../../types/inspect.js';
import { isFloat, isWord } from '../../../types/scalars.js';
import { array, type Scalar, type Type } from '../../../types/type.js';
import type { Emitter } from '../../emitter.js';
import { rewrite } from '../../rewrite.js';
import { elementAt, into, multiplesIn, splitPlace, withU32 } from '../toolkit.js';

export interface WideOptions {
  /** Whether a run-time-sized binding is known to hold a whole number of vectors. */
  readonly isWhole?: (binding: Id) => boolean;
  /** Whether a store to one component of a vector in shared memory leaves the others alone. WGSL does not promise it. */
  readonly componentStores?: boolean;
}

interface Usage {
  /** The widths of the loads and of the stores; 1 for a scalar's. */
  readonly load: Set<number>;
  readonly store: Set<number>;
  /** Where fragments start, and their strides. */
  readonly fragments: Id[];
  length: boolean;
  other: boolean;
}

function usageOf(kernel: Kernel): Map<Id, Usage> {
  const usages = new Map<Id, Usage>();
  walkKernel(kernel, (statement) => {
    for (const { root, path } of placesOf(statement)) {
      const usage = remembered(usages, root, () => ({
        load: new Set<number>(),
        store: new Set<number>(),
        fragments: [],
        length: false,
        other: false,
      }));
      if (statement.kind === 'length') usage.length = true;
      else if ('stride' in statement)
        usage.fragments.push(statement.stride, (path.at(-1) as { readonly index: Id }).index);
      else if ((statement.kind !== 'load' && statement.kind !== 'store') || path.length === 0) usage.other = true;
      else {
        const type =
          statement.kind === 'load' ? statement.type : (symbolsOf(kernel).types.get(statement.value) as Type);
        usage[statement.kind].add(statement.view === 'wide' ? (partCount(type) as number) : 1);
      }
    }
  });
  return usages;
}

const widest = ({ load, store }: Usage): number => Math.max(1, ...load, ...store);

function vectorised(
  isMultiple: ReturnType<typeof multiplesIn>,
  global: Global,
  usage: Usage | undefined,
  options: WideOptions,
): Global {
  if ((global.space !== 'storage' && global.space !== 'workgroup') || usage === undefined || usage.other) return global;
  const [{ type }, width] = [global, widest(usage)];
  if (width === 1 || !isArray(type) || typeof type.element !== 'string' || type.stride !== undefined) return global;
  const hasNarrower = (widths: Set<number>): boolean => [...widths].some((each) => each < width);
  if (hasNarrower(usage.store) && options.componentStores !== true) return global;
  if (!usage.fragments.every((id) => isMultiple(id, width))) return global;
  const seesTail = usage.length || usage.fragments.length > 0 || hasNarrower(usage.load) || hasNarrower(usage.store);
  const fits =
    type.length === undefined ? !seesTail || options.isWhole?.(global.id) === true : type.length % width === 0;
  if (!fits || !(isFloat(type.element) || isWord(type.element))) return global;
  const length = type.length === undefined ? undefined : type.length / width;
  return { ...global, type: array(numericOf(type.element as Scalar, width), length) };
}

/** `packed` is the width of the vectors that the array now holds. */
function access(emit: Emitter, statement: Load | Store, packed: number): Id | null {
  const type = statement.kind === 'load' ? statement.type : emit.typeOf(statement.value);
  const width = statement.view === 'wide' ? (partCount(type) as number) : 1;
  const [memory, index] = splitPlace(emit, statement.place);
  const holder = packed === 1 ? memory : into(memory, { index: withU32(emit, 'shr', index, Math.log2(packed)) });
  const components = (): Place[] => {
    const first = withU32(emit, 'and', index, ((packed === 1 ? -1 : packed - 1) & -width) >>> 0);
    return range(width).map((i) => elementAt(emit, holder, first, i));
  };
  const places = width === packed ? [holder] : components();
  if (statement.kind === 'load') {
    const values = places.map((place) => emit.load(place));
    return values.length === 1 ? (values[0] as Id) : emit.construct(type, values);
  }
  places.forEach((place, i) =>
    emit.store(place, places.length === 1 ? statement.value : emit.member(statement.value, i)),
  );
  return null;
}

/** Buffer arrays and narrow loads must have been lowered. A fragment may end up in an array of vectors, as WGSL allows. */
export function lowerWide(kernel: Kernel, options: WideOptions = {}): Kernel {
  const usages = usageOf(kernel);
  if ([...usages.values()].every((usage) => widest(usage) === 1)) return kernel;
  const isMultiple = multiplesIn(kernel);
  const globals = kernel.globals.map((global) => vectorised(isMultiple, global, usages.get(global.id), options));
  const packed = new Set(globals.filter((global, i) => global !== kernel.globals[i]).map(({ id }) => id));
  const widthOf = ({ root }: Place): number => (packed.has(root) ? widest(usages.get(root) as Usage) : 1);
  return rewrite({ ...kernel, globals }, (statement, emit) => {
    if (statement.kind === 'length' && widthOf(statement.place) > 1)
      return withU32(emit, 'mul', emit.length(statement.place), widthOf(statement.place));
    if ('stride' in statement && widthOf(statement.place) > 1) {
      const inVectors = (count: Id): Id => withU32(emit, 'div', emit.bitcast('u32', count), widthOf(statement.place));
      const [memory, index] = splitPlace(emit, statement.place);
      const place = into(memory, { index: inVectors(index) });
      emit.keep({ ...statement, place, stride: inVectors(statement.stride) });
      return null;
    }
    if (statement.kind !== 'load' && statement.kind !== 'store') return undefined;
    const width = widthOf(statement.place);
    return width > 1 || statement.view === 'wide' ? access(emit, statement, width) : undefined;
  });
}
