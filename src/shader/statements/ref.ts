/** References to memory that can change. Reading one is an effect, which gives an immutable value. */
import { andThen, asVoid } from '../../free/free.js';
import { misuse } from '../../free/trace.js';
import { atomicArity, type AtomicOperator } from '../../ir/operations/effects.js';
import { leafOf } from '../../types/inspect.js';
import type {
  ArrayType,
  Atomic,
  Component,
  Integer,
  Members,
  StructType,
  Type,
  Vector,
  Width,
} from '../../types/type.js';
import { type Address, elementAt, fieldAt, lengthAt, loadOf, narrowAt, offsetBy, wideAt } from './address.js';
import type { Absent, Exp, Index, Operand } from '../expressions/exp-types.js';
import { applied, defineComponents, defineMembers, expOf } from '../expressions/exp.js';
import type { Value } from '../expressions/make.js';
import { effect, effectResult, effectValue, type Shader } from '../program.js';
import type {
  Arithmetic,
  Bits,
  Indexable,
  Integers,
  MemberName,
  Numbers,
  PartOf,
  ScalarOf,
  Struct,
  WithScalar,
} from '../expressions/shapes.js';
import { type Site, siteOf, siteOfOnly } from '../site.js';
import { broadcast, termOf } from '../term.js';
import { type Body, noteUse, watching } from '../slips/watch.js';

type AtomicScalar = Integer | 'f32';
type AtomicUpdate<C extends AtomicScalar> = <S extends C>(this: Ref<Atomic<S>>, value: Value<S>) => Shader<Exp<S>>;
type Assign<C extends Type, Other = never> = <T extends C>(this: Ref<T>, value: Operand<T> | Other) => Shader<void>;
type Shift = <T extends Integers>(this: Ref<T>, count: Exp<'u32'> | Operand<WithScalar<T, 'u32'>>) => Shader<void>;

/** A store that is blamed on `at`. */
export const storeAt = ({ place, type, view }: Address, value: unknown, at: Site | undefined): Shader<void> =>
  effect({ kind: 'store', at, place, view: view as 'wide' | undefined, value: broadcast(value, type, at) });

function updated<T extends Type>(ref: Ref<T>, change: (old: Exp<T>) => unknown, at: Site): Shader<void> {
  return andThen(effectValue<T>(loadOf(ref.address, at)), (old) => storeAt(ref.address, change(old), at));
}

type ComponentOf<T, N extends Width> = T extends Vector<Component, N> ? Ref<ScalarOf<T>> : Absent<T>;

/** A struct's members as properties, but for those named as a method that a struct needs. */
export type RefMembers<M extends Members> = {
  readonly [K in MemberName<M, 'load' | 'store' | 'update' | 'uniformLoad'>]: Ref<M[K]>;
};

/** A pointer to a variable, workgroup memory or a writable buffer, or to a part of one. Atomic updates give the old value. */
export type Ref<V extends Type = Type> = Reference<V> & (V extends Struct<infer M> ? RefMembers<M> : unknown);

/** What every reference has. Compound assignments, such as `addAssign`, are not atomic. */
export class Reference<V extends Type> {
  readonly type: V;
  readonly #address: Address;
  readonly #site: Site | undefined;
  readonly #madeIn: Body | undefined;

  /** @internal */
  constructor(address: Address, site?: Site) {
    this.type = address.type as V;
    this.#address = address;
    this.#site = site;
    // A declaration has no site. The checker holds a variable to its scope, and other memory has none.
    this.#madeIn = site && watching()?.body;
    defineMembers(this, /^(type|field|term|address|load|store|update|uniformLoad)$/, (_, name) =>
      this.#part(fieldAt(this.address, name)),
    );
  }

  static {
    defineComponents(this.prototype, (ref, index) => ref.#part(elementAt(ref.address, index)));
  }

  #part<T extends Type>(address: Address): Ref<T> {
    return new Ref(address, this.#site);
  }

  /** @internal */
  get address(): Address {
    noteUse(this.#madeIn, this.#site);
    return this.#address;
  }

  /** @internal Stops `+`, `<` and templates, which JavaScript would otherwise apply to the object itself. */
  [Symbol.toPrimitive](): never {
    throw misuse(
      this[Symbol.toPrimitive],
      'This is memory: read it with yield* and load(), and use methods (add, lt).',
    );
  }

  /** What it holds now. */
  load<T extends Type>(this: Ref<T>): Shader<Exp<T>> {
    return effectResult(loadOf(this.address, siteOfOnly(this.load, arguments.length)));
  }

  /** Overwrites it. */
  store<T extends Type>(this: Ref<T>, value: Value<T>): Shader<void> {
    return storeAt(this.address, value, siteOfOnly(this.store, arguments.length));
  }

  /** Loads, applies `change` and stores. It is not atomic. */
  update<T extends Type>(this: Ref<T>, change: (old: Exp<T>) => Value<T>): Shader<void> {
    watching()?.read(change);
    return updated(this, change, siteOf(this.update));
  }

  /** Loads workgroup memory between two barriers. The value is uniform, so it may guard other barriers. */
  uniformLoad<T extends Type>(this: Ref<T>): Shader<Exp<T extends Atomic<infer S> ? S : T>> {
    const type = leafOf(this.type) ?? this.type;
    return effectResult({ kind: 'uniformLoad', type, at: siteOf(this.uniformLoad), place: this.address.place });
  }

  /** The number of an array's elements. */
  get length(): V extends ArrayType ? Exp<'u32'> : Absent<V> {
    return expOf(lengthAt(this.address)) as never;
  }

  /** An array's element. */
  at<E extends Type>(this: Ref<ArrayType<E>>, index: Index): Ref<E>;
  /** A matrix's column or a vector's component. */
  at<T extends Indexable>(this: Ref<T>, index: Index): Ref<PartOf<T>>;
  at(index: Index): Ref {
    const at = siteOfOnly(this.at, arguments.length);
    return new Ref(elementAt(this.address, index, at), at);
  }

  /** A struct's member by its name, which may be any, such as `type` or `load`. */
  field<M extends Members, K extends keyof M & string>(this: Ref<StructType<M>>, name: K): Ref<M[K]> {
    return this.#part(fieldAt(this.address, name));
  }

  /** A pointer into an array: its element 0 is this one's element `count`. */
  offset<E extends Type>(this: Ref<ArrayType<E>>, count: Index): Ref<ArrayType<E>> {
    const at = siteOf(this.offset);
    return new Ref(offsetBy(this.address, count, at), at);
  }

  /** `width` elements, to load or store at once. The index is a multiple of `width`. */
  wide<S extends Component, const N extends 2 | 4>(this: Ref<ArrayType<S>>, index: Index, width: N): Ref<Vector<S, N>> {
    const at = siteOf(this.wide);
    return new Ref(wideAt(this.address, index, width, at), at);
  }

  /** Loads the byte at an offset in bytes into an array of words. */
  byte(this: Ref<ArrayType<'u32'>>, offset: Index): Shader<Exp<'u32'>> {
    const at = siteOf(this.byte);
    return effectValue(loadOf(narrowAt(this.address, 'u8', offset, at), at));
  }

  /** Loads the 16 bits at an even offset in bytes into an array of words. */
  short(this: Ref<ArrayType<'u32'>>, offset: Index): Shader<Exp<'u32'>> {
    const at = siteOf(this.short);
    return effectValue(loadOf(narrowAt(this.address, 'u16', offset, at), at));
  }

  // What follows is defined below, from tables.
  /** A vector's first component. */
  declare readonly x: ComponentOf<V, Width>;
  /** A vector's second component. */
  declare readonly y: ComponentOf<V, Width>;
  /** A vector's third component. */
  declare readonly z: ComponentOf<V, 3 | 4>;
  /** A vector's fourth component. */
  declare readonly w: ComponentOf<V, 4>;
  /** `+=` */
  declare readonly addAssign: Assign<Arithmetic>;
  /** `-=` */
  declare readonly subAssign: Assign<Arithmetic>;
  /** `*=` */
  declare readonly mulAssign: Assign<Arithmetic>;
  /** `/=` */
  declare readonly divAssign: Assign<Numbers>;
  /** `%=` */
  declare readonly remAssign: Assign<Numbers>;
  /** `&=` */
  declare readonly andAssign: Assign<Bits, boolean>;
  /** `|=` */
  declare readonly orAssign: Assign<Bits, boolean>;
  /** `^=` */
  declare readonly xorAssign: Assign<Bits, boolean>;
  /** `<<=` */
  declare readonly shlAssign: Shift;
  /** `>>=` */
  declare readonly shrAssign: Shift;
  /** What an atomic holds now. */
  declare readonly atomicLoad: <S extends AtomicScalar>(this: Ref<Atomic<S>>) => Shader<Exp<S>>;
  /** Overwrites an atomic. */
  declare readonly atomicStore: <S extends AtomicScalar>(this: Ref<Atomic<S>>, value: Value<S>) => Shader<void>;
  /** Adds, atomically. */
  declare readonly atomicAdd: AtomicUpdate<AtomicScalar>;
  /** Subtracts, atomically. */
  declare readonly atomicSub: AtomicUpdate<AtomicScalar>;
  /** Keeps the lesser, atomically. */
  declare readonly atomicMin: AtomicUpdate<Integer>;
  /** Keeps the greater, atomically. */
  declare readonly atomicMax: AtomicUpdate<Integer>;
  /** Keeps the bits that are in both, atomically. */
  declare readonly atomicAnd: AtomicUpdate<Integer>;
  /** Sets bits, atomically. */
  declare readonly atomicOr: AtomicUpdate<Integer>;
  /** Flips bits, atomically. */
  declare readonly atomicXor: AtomicUpdate<Integer>;
  /** Replaces the value, atomically. */
  declare readonly atomicExchange: AtomicUpdate<AtomicScalar>;
  /** Stores `value` if it holds `expected`. It has done so exactly when the old value is `expected`. */
  declare readonly atomicCompareExchange: <S extends Integer>(
    this: Ref<Atomic<S>>,
    expected: Value<S>,
    value: Value<S>,
  ) => Shader<Exp<S>>;
}

export const Ref = Reference as new <V extends Type>(address: Address, site?: Site) => Ref<V>;

function defineMethod(name: string, build: (ref: Ref<'u32'>, values: unknown[], at: Site) => Shader<unknown>): void {
  function method(this: Ref<'u32'>, ...values: unknown[]): Shader<unknown> {
    return build(this, values, siteOf(method));
  }
  Object.defineProperty(Reference.prototype, name, { value: method });
}

for (const op of ['add', 'sub', 'mul', 'div', 'rem', 'and', 'or', 'xor', 'shl', 'shr'] as const)
  defineMethod(`${op}Assign`, (ref, [value], at) => updated(ref, (old) => applied(op, old.term, [value], at), at));

for (const op of Object.keys(atomicArity) as AtomicOperator[])
  defineMethod(`atomic${op.charAt(0).toUpperCase()}${op.slice(1)}`, ({ address }, values, at) => {
    const type = leafOf(address.type) ?? address.type;
    const args = values.map((value) => termOf(value, type, at));
    const access = effectValue({ kind: 'atomic', type, at, op, place: address.place, args });
    return op === 'store' ? asVoid(access) : access;
  });
