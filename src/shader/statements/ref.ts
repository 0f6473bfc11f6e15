/** References to memory that can change. Reading one is an effect, which gives an immutable value. */
import { andThen, mapResult } from '../../free/free.js';
import { misuse } from '../../free/trace.js';
import type { AtomicOperator } from '../../ir/effects.js';
import { isAtomic, scalarOf } from '../../types/inspect.js';
import type { ArrayType, Atomic, Component, Integer, Members, StructType, Type, Vector } from '../../types/type.js';
import { type Address, elementAt, fieldAt, lengthAt, loadOf, narrowAt, offsetBy, wideAt } from './address.js';
import type { Exp, Index } from '../expressions/exp-types.js';
import { expOf } from '../expressions/exp.js';
import type { Value } from '../expressions/make.js';
import { effect, effectResult, effectValue, type Shader } from '../program.js';
import type { Indexable, PartOf } from '../expressions/shapes.js';
import { type Site, siteOf, siteOfOnly } from '../site.js';
import { broadcast, termOf } from '../term.js';
import { type Body, noteUse, watching } from '../slips/watch.js';

type AtomicScalar = Integer | 'f32';

function atomicAccess<S extends Type>(
  { address }: Ref,
  op: AtomicOperator,
  values: readonly unknown[],
  at: Site,
): Shader<Exp<S>> {
  const type = isAtomic(address.type) ? scalarOf(address.type) : address.type;
  const args = values.map((value) => termOf(value, type, at));
  return effectValue({ kind: 'atomic', type, at, op, place: address.place, args });
}

const storeAt = ({ place, type, view }: Address, value: unknown, at: Site): Shader<void> =>
  effect({ kind: 'store', at, place, view: view as 'wide' | undefined, value: broadcast(value, type, at) });

/** A pointer to a variable, workgroup memory or a writable buffer, or to a part of one. Atomic updates give the old value. */
export class Ref<V extends Type = Type> {
  readonly type: V;
  /** @internal */
  private readonly madeIn: Body | undefined;

  /** @internal */
  constructor(
    /** @internal */
    private readonly target: Address,
    /** @internal */
    private readonly site?: Site,
  ) {
    this.type = target.type as V;
    // A declaration has no site. The checker holds a variable to its scope, and other memory has none.
    this.madeIn = site && watching()?.body;
  }

  /** @internal */
  get address(): Address {
    noteUse(this.madeIn, this.site);
    return this.target;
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

  /** Loads, applies `change` and stores: compound assignment. It is not atomic. */
  update<T extends Type>(this: Ref<T>, change: (old: Exp<T>) => Value<T>): Shader<void> {
    const at = siteOf(this.update);
    watching()?.read(change);
    return andThen(effectValue<T>(loadOf(this.address, at)), (old) => storeAt(this.address, change(old), at));
  }

  /** Loads workgroup memory between two barriers. The value is uniform, so it may guard other barriers. */
  uniformLoad<T extends Type>(this: Ref<T>): Shader<Exp<T extends Atomic<infer S> ? S : T>> {
    return effectResult({
      kind: 'uniformLoad',
      type: isAtomic(this.type) ? scalarOf(this.type) : this.type,
      at: siteOf(this.uniformLoad),
      place: this.address.place,
    });
  }

  /** The number of an array's elements. */
  get length(): V extends ArrayType ? Exp<'u32'> : undefined {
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

  /** A struct's member. */
  field<M extends Members, K extends keyof M & string>(this: Ref<StructType<M>>, name: K): Ref<M[K]> {
    return new Ref(fieldAt(this.address, name), this.site);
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

  /** What an atomic holds now. */
  atomicLoad<S extends AtomicScalar>(this: Ref<Atomic<S>>): Shader<Exp<S>> {
    return atomicAccess(this, 'load', [], siteOf(this.atomicLoad));
  }

  /** Overwrites an atomic. */
  atomicStore<S extends AtomicScalar>(this: Ref<Atomic<S>>, value: Value<S>): Shader<void> {
    return mapResult(atomicAccess(this, 'store', [value], siteOf(this.atomicStore)), () => undefined);
  }

  /** Adds, atomically. */
  atomicAdd<S extends AtomicScalar>(this: Ref<Atomic<S>>, value: Value<S>): Shader<Exp<S>> {
    return atomicAccess(this, 'add', [value], siteOf(this.atomicAdd));
  }

  /** Subtracts, atomically. */
  atomicSub<S extends AtomicScalar>(this: Ref<Atomic<S>>, value: Value<S>): Shader<Exp<S>> {
    return atomicAccess(this, 'sub', [value], siteOf(this.atomicSub));
  }

  /** Keeps the lesser, atomically. */
  atomicMin<S extends Integer>(this: Ref<Atomic<S>>, value: Value<S>): Shader<Exp<S>> {
    return atomicAccess(this, 'min', [value], siteOf(this.atomicMin));
  }

  /** Keeps the greater, atomically. */
  atomicMax<S extends Integer>(this: Ref<Atomic<S>>, value: Value<S>): Shader<Exp<S>> {
    return atomicAccess(this, 'max', [value], siteOf(this.atomicMax));
  }

  /** Keeps the bits that are in both, atomically. */
  atomicAnd<S extends Integer>(this: Ref<Atomic<S>>, value: Value<S>): Shader<Exp<S>> {
    return atomicAccess(this, 'and', [value], siteOf(this.atomicAnd));
  }

  /** Sets bits, atomically. */
  atomicOr<S extends Integer>(this: Ref<Atomic<S>>, value: Value<S>): Shader<Exp<S>> {
    return atomicAccess(this, 'or', [value], siteOf(this.atomicOr));
  }

  /** Flips bits, atomically. */
  atomicXor<S extends Integer>(this: Ref<Atomic<S>>, value: Value<S>): Shader<Exp<S>> {
    return atomicAccess(this, 'xor', [value], siteOf(this.atomicXor));
  }

  /** Replaces the value, atomically. */
  atomicExchange<S extends AtomicScalar>(this: Ref<Atomic<S>>, value: Value<S>): Shader<Exp<S>> {
    return atomicAccess(this, 'exchange', [value], siteOf(this.atomicExchange));
  }

  /** Stores `value` if it holds `expected`. It has done so exactly when the old value is `expected`. */
  atomicCompareExchange<S extends Integer>(this: Ref<Atomic<S>>, expected: Value<S>, value: Value<S>): Shader<Exp<S>> {
    return atomicAccess(this, 'compareExchange', [expected, value], siteOf(this.atomicCompareExchange));
  }
}
