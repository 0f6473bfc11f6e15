/**
 * Shadow memory: for each active variable or buffer, a flat array with the derivative of each of its floats. A buffer's has
 * the layout of `gradientType`, and any other is dense.
 */
import { array, type Kernel, layoutOf, type Type } from '../../src/index.js';
import {
  type Binding,
  type Emitter,
  type Id,
  offsetOf,
  partCount,
  partType,
  type Place,
  placeAt,
  type StatementOf,
} from '../ir/index.js';
import { type Derivatives, floatCount, floatsBefore, gradientType, hasFloats, partsOf } from './floats.js';

export type Access = Pick<StatementOf<'load'>, 'place' | 'view'>;

export class Shadow {
  constructor(
    private readonly emit: Emitter,
    readonly root: Id,
    /** The type whose layout it has. */
    private readonly type: Type,
    private readonly traits: { readonly isBuffer?: boolean; readonly isAtomic?: boolean; readonly count?: number } = {},
  ) {}

  private offset(type: Type, index: number): number {
    return this.traits.isBuffer === true ? offsetOf(type, index) / 4 : floatsBefore(type, index);
  }

  private offsets(type: Type): number[] {
    if (!hasFloats(type)) return [];
    if (partCount(type) === 0) return [0];
    return partsOf(type).flatMap((part, index) => this.offsets(part).map((each) => each + this.offset(type, index)));
  }

  /** Where the floats of an access lie, and what writes the tests that it is in bounds. `width` is that of a wide one. */
  private locate(
    { place, view }: Access,
    width: number,
    primal: (id: Id) => Id,
  ): { cells: Place[]; tests: () => Id[] } {
    const { emit, root, traits } = this;
    const indexOf = (id: Id): Id => emit.bitcast('u32', primal(id));
    const [first] = place.path;
    const picked =
      traits.count === undefined || first === undefined
        ? undefined
        : 'index' in first
          ? indexOf(first.index)
          : emit.u32(first.member);
    const holder = picked === undefined ? placeAt(root) : placeAt(root, picked);
    const tests: (() => Id)[] =
      picked === undefined ? [] : [() => emit.apply('lt', picked, emit.u32(traits.count ?? 0))];
    const steps = place.path.slice(picked === undefined ? 0 : 1);
    let [type, fixed] = [this.type, 0];
    let moving: Id | undefined;
    for (const [depth, step] of steps.entries()) {
      const [whole, start] = [type, fixed];
      type = partType(whole, 'member' in step ? step.member : 0) as Type;
      if ('member' in step) {
        fixed += this.offset(whole, step.member);
        continue;
      }
      const isWide = view === 'wide' && depth === steps.length - 1;
      const index = isWide ? emit.apply('and', indexOf(step.index), emit.u32(-width >>> 0)) : indexOf(step.index);
      const [stride, count] = [emit.u32(this.offset(whole, 1)), partCount(whole)];
      const length = (): Id => emit.apply('div', emit.apply('sub', emit.length(holder), emit.u32(start)), stride);
      const last = (): Id => (isWide ? emit.apply('or', index, emit.u32(width - 1)) : index);
      tests.push(() => emit.apply('lt', last(), count === undefined ? length() : emit.u32(count)));
      const scaled = emit.apply('mul', index, stride);
      moving = moving === undefined ? scaled : emit.apply('add', moving, scaled);
    }
    const offsets = view === 'wide' ? Array.from({ length: width }, (_, index) => index) : this.offsets(type);
    const isScalar = typeof emit.typeOf(root) === 'string';
    const cells = offsets.map((offset): Place => {
      if (isScalar) return holder;
      const index =
        moving === undefined ? emit.u32(fixed + offset) : emit.apply('add', moving, emit.u32(fixed + offset));
      return { root, path: [...holder.path, { index }] };
    });
    return { cells, tests: () => tests.map((test) => test()) };
  }

  private atomic(op: 'load' | 'store' | 'add' | 'exchange', place: Place, ...args: Id[]): Id {
    return this.emit.value({ kind: 'atomic', type: 'f32', op, place, args });
  }

  readonly get = (cell: Place): Id =>
    this.traits.isAtomic === true ? this.atomic('load', cell) : this.emit.load(cell);

  readonly set = (cell: Place, d: Id = this.emit.constant('f32', 0)): undefined =>
    void (this.traits.isAtomic === true ? this.atomic('store', cell, d) : this.emit.store(cell, d));

  readonly add = (cell: Place, d: Id | undefined): undefined => {
    if (d === undefined) return;
    if (this.traits.isAtomic === true) this.atomic('add', cell, d);
    else this.emit.store(cell, this.emit.apply('add', this.emit.load(cell), d));
  };

  /** Leaves a zero. Of invocations that stored the same value to one place, exactly one gets its adjoint. */
  readonly take = (cell: Place): Id => {
    const zero = this.emit.constant('f32', 0);
    if (this.traits.isAtomic === true) return this.atomic('exchange', cell, zero);
    const d = this.emit.load(cell);
    this.emit.store(cell, zero);
    return d;
  };

  /**
   * Acts on the cell of each float of an access to a value of `type`, and gives what `act` answers. Out of bounds, where
   * a kernel may load what it then discards, it does nothing and gives zeros.
   */
  each(
    access: Access,
    type: Type,
    primal: (id: Id) => Id,
    act: (cell: Place, index: number) => Id | undefined,
  ): Derivatives {
    const { emit } = this;
    if (!hasFloats(type)) return [];
    const { cells, tests } = this.locate(access, floatCount(type), primal);
    const all = (): Id[] => cells.flatMap((cell, index) => act(cell, index) ?? []);
    const inside = tests();
    if (inside.length === 0) return all();
    let count = 0;
    return emit.choose(
      inside.reduce((a, b) => emit.apply('and', a, b)),
      () => {
        const given = all();
        count = given.length;
        return given;
      },
      () => Array.from({ length: count }, () => emit.constant('f32', 0)),
    );
  }
}

const denseType = (type: Type, cell: Type): Type => (partCount(type) === 0 ? cell : array(cell, floatCount(type)));

export const shadowLabel = (label: string | undefined): string => `d_${label ?? 'value'}`;

/** Declares the shadow of a local variable, as zeros. */
export const localShadow = (emit: Emitter, type: Type, label?: string): Shadow =>
  new Shadow(emit, emit.variable(denseType(type, 'f32'), undefined, shadowLabel(label)).root, type);

/** A name that no binding has yet. */
export function freeName(emit: Emitter, name: string): string {
  const isTaken = emit.globals.some((global) => 'name' in global && global.name === name);
  return isTaken ? freeName(emit, `${name}_`) : name;
}

export interface GlobalShadows {
  readonly shadows: Map<Id, Shadow>;
  /** The name of each buffer's shadow, by the buffer's own. */
  readonly names: Record<string, string>;
}

/** Declares a shadow for each active global. */
export function globalShadows(
  emit: Emitter,
  active: ReadonlySet<Id>,
  traitsOf: (id: Id) => { readonly isAtomic: boolean; readonly isWritten: boolean },
): GlobalShadows {
  const shadows = new Map<Id, Shadow>();
  const names: [string, string][] = [];
  for (const global of emit.kernel.globals) {
    if (!active.has(global.id) || !('type' in global)) continue;
    const { isAtomic, isWritten } = traitsOf(global.id);
    const [cell, at] = [isAtomic ? ('atomic<f32>' as const) : ('f32' as const), global.at];
    if (!('name' in global)) {
      const label = shadowLabel(global.label);
      const root = emit.global({ space: 'workgroup', type: denseType(global.type, cell), label, at });
      shadows.set(global.id, new Shadow(emit, root, global.type, { isAtomic }));
      continue;
    }
    const [type, name, { count }] = [gradientType(global.type), freeName(emit, shadowLabel(global.name)), global];
    const { runtimeStride, size } = layoutOf(type);
    const flat = array(cell, runtimeStride > 0 ? undefined : size / 4);
    const access = isWritten || isAtomic ? 'read-write' : 'read';
    const root = emit.global({ space: 'storage', name, group: 0, binding: 0, type: flat, access, count, at });
    shadows.set(global.id, new Shadow(emit, root, type, { isBuffer: true, isAtomic, count }));
    names.push([global.name, name]);
  }
  return { shadows, names: Object.fromEntries(names) };
}

/** The kernel with its bindings numbered in order, in one group. */
export function renumbered(kernel: Kernel): Kernel {
  let next = 0;
  const number = (slot: Binding): Binding => {
    const binding = next;
    next += ('count' in slot ? slot.count : undefined) ?? 1;
    return { ...slot, group: 0, binding };
  };
  return { ...kernel, globals: kernel.globals.map((global) => ('binding' in global ? number(global) : global)) };
}
