/**
 * The state of writing one random kernel: dice, the values in scope, and the bindings with their contents.
 *
 * Floats in scope or in memory are tame: halves from -4 to 4, on which sums and products are exact in any order,
 * even in bf16. Results that are not exact go to the `floats` buffer alone, where they are compared within bounds.
 */
import type { BoundedResource } from '../../../interpreters/cpu/bounded.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { Operator } from '../../../src/ir/operations/operators.js';
import type { Id, Place, Statement } from '../../../src/ir/statement.js';
import { Emitter, placeAt, type Unnumbered } from '../../../src/passes/emitter.js';
import * as T from '../../../src/types/inspect.js';
import { byteSize, offsetOf } from '../../../src/types/layout.js';
import { writeScalar } from '../../../src/types/pack.js';
import { isFloat as isFloatScalar } from '../../../src/types/scalars.js';
import { array, type Numeric, type Scalar, type Type } from '../../../src/types/type.js';

/** What a kernel grows from. Dropping a gene drops its statements and leaves the others much as they were. */
export interface Gene {
  readonly seed: number;
  readonly inside: readonly Gene[];
}

export const mix = (a: number, b: number) => {
  let x = Math.imul(a ^ Math.imul(b, 0x9e3779b1), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 15), 0xc2b2ae35);
  return (x ^ (x >>> 16)) >>> 0;
};

export const range = (count: number) => Array.from({ length: count }, (_, i) => i);
export const isFloat = (type: Type) => isFloatScalar(T.scalarIn(type));

/** Calls back with the offset and type of each scalar, for `length` run-time elements. */
export function eachScalar(type: Type, length: number, each: (offset: number, scalar: Scalar) => void, offset = 0) {
  if (T.isScalar(type) || T.isAtomic(type)) return each(offset, T.scalarOf(type));
  for (const i of range(T.partCount(type) ?? length))
    eachScalar(T.partType(type, i)!, length, each, offset + offsetOf(type, i));
}

const edges = [0, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 33, 255, 65536, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 2, 2 ** 32 - 1];
export const inputLength = 512;
export const floatSlots = 16;

/** Where statements are being written. */
export interface Context {
  /** Values and variables in scope. A tag depends on its gene alone, so that picks survive shrinking. */
  pool: { readonly id: Id; readonly tag: number; readonly isVariable?: boolean; readonly isUniform?: boolean }[];
  /** The u32 into which observed values are hashed. */
  digest: Place;
  /** All of the workgroup is here together. */
  isUniform: boolean;
  /** Which lanes of a subgroup are here together is not in doubt. */
  isConvergent: boolean;
  /** Inside a function that may have no effect. */
  isPure: boolean;
  /** The jumps that may be written, and whether the loop that they leave has to stay uniform. */
  jumps: readonly ('break' | 'continue')[];
  jumpsUniformly: boolean;
  leave?: () => void;
  depth: number;
}

export class Writer extends Emitter {
  readonly resources: (BoundedResource | BoundedResource[])[] = [];
  readonly invocations: number;
  readonly total: number;
  context!: Context;
  workgroupBytes = 0;
  private readonly bound = new Map<string, Id>();
  private slots = 0;
  private floatsUsed = 0;
  private gene = 0;
  private rolls = 0;

  constructor(
    shell: Kernel,
    readonly seed: number,
    readonly workgroups: readonly [number, number, number],
    readonly usesSubgroups: boolean,
  ) {
    super(shell);
    this.invocations = shell.workgroup.reduce((a, b) => a * b);
    this.total = this.invocations * workgroups[0] * workgroups[1] * workgroups[2];
  }

  /** Runs with the dice of one gene. */
  rolling<A>(seed: number, inside: () => A): A {
    const { gene, rolls } = this;
    [this.gene, this.rolls] = [seed, 0];
    const result = inside();
    [this.gene, this.rolls] = [gene, rolls];
    return result;
  }

  roll = (sides = 2 ** 32) => mix(this.gene, ++this.rolls) % sides;
  chance = (share: number) => this.roll(1000) < share * 1000;
  pick = <const A>(items: readonly A[]) => items[this.roll(items.length)]!;

  within<A>(changes: Partial<Context>, inside: () => A): A {
    const outer = this.context;
    this.context = { ...outer, pool: [...outer.pool], depth: outer.depth + 1, ...changes };
    const result = inside();
    this.context = outer;
    return result;
  }

  keep(id: Id, traits: { isVariable?: boolean; isUniform?: boolean } = {}) {
    this.context.pool.push({ id, tag: this.roll(), ...traits });
    return id;
  }

  /** The entry with the highest score: taking others away does not change the winner. */
  find(test: (entry: Context['pool'][number]) => boolean) {
    const salt = this.roll();
    return this.context.pool.filter(test).sort((a, b) => mix(salt, b.tag) - mix(salt, a.tag))[0]?.id;
  }

  scalarValue(scalar: Scalar): number | bigint {
    if (scalar === 'bool') return this.roll(2);
    if (isFloat(scalar)) return (this.roll(17) - 8) / 2;
    const word = () => this.pick([this.pick(edges), this.roll(8), this.roll(70), this.roll()]);
    return scalar === 'u64' ? (BigInt(word()) << 32n) | BigInt(word()) : scalar === 'i32' ? word() | 0 : word();
  }

  /** A binding, declared with random contents when it is first asked for. */
  binding(name: string, declare: () => [object, BoundedResource | BoundedResource[]]): Id {
    if (!this.bound.has(name))
      this.rolling(mix(this.seed, name.length * 256 + name.charCodeAt(0)), () => {
        const [declaration, resource] = declare();
        this.bound.set(name, this.global({ name, group: 0, binding: this.slots, ...declaration } as never));
        this.slots += [resource].flat().length;
        this.resources.push(resource);
      });
    return this.bound.get(name)!;
  }

  contents(type: Type, length = 0) {
    const bytes = new Uint8Array(Math.ceil(byteSize(type, length) / 4) * 4);
    const view = new DataView(bytes.buffer);
    eachScalar(type, length, (offset, scalar) => writeScalar(view, offset, scalar, this.scalarValue(scalar)));
    return { bytes };
  }

  buffer(name: string, access: 'read' | 'write' | 'read-write', typeOf: () => Type, length: number) {
    return this.binding(name, () => {
      const type = typeOf();
      return [{ space: 'storage', access, type }, this.contents(type, length)];
    });
  }

  input = (scalar: 'u32' | 'f32') =>
    this.buffer(scalar === 'u32' ? 'words' : 'reals', 'read', () => array(scalar), inputLength + (this.seed % 4));

  /** One word for each invocation's digest, then four of scratch for each. */
  digests = () => this.buffer('digests', 'write', () => array('u32'), this.total * 8);

  node = (statement: Unnumbered<Statement>) => this.value(statement);
  op = (op: Operator, left: Id, right: number) => this.apply(op, left, this.filled(this.typeOf(left), right));
  barrier = (scope: 'workgroup' | 'storage' | 'texture' | 'subgroup' = 'workgroup') =>
    this.effect({ kind: 'barrier', scope });

  filled(type: Type, value: number) {
    const scalar = T.scalarOf(type as Numeric);
    const constant = this.constant(scalar, scalar === 'u64' ? BigInt(value) : scalar === 'i32' ? value | 0 : value);
    return type === scalar ? constant : this.construct(type, [constant]);
  }

  /** The position of this invocation's workgroup in the dispatch, times the size of a workgroup. */
  firstOfWorkgroup() {
    const id = this.builtin('workgroupId');
    const index = this.apply('add', this.member(id, 0), this.op('mul', this.member(id, 1), this.workgroups[0]));
    return this.op('mul', index, this.invocations);
  }

  /** A number that no other invocation has. */
  own = () => this.apply('add', this.firstOfWorkgroup(), this.builtin('localIndex'));

  /** An index below `count`, in one of the forms that range analysis can or cannot see through. */
  below(count: number, word = this.any('u32')) {
    const form = this.roll(4);
    if (form === 0) return this.op('min', word, count - 1);
    if (form === 1) return this.op('and', word, 2 ** Math.floor(Math.log2(count)) - 1);
    const index = this.op('rem', word, count);
    return form === 2 ? index : this.apply('reverseBits', this.apply('reverseBits', index));
  }

  /** Any value of a type: one in scope, or a new one. */
  any(type: Type): Id {
    const known = this.find(({ id, isVariable }) => !isVariable && T.sameType(this.typeOf(id), type));
    if (known !== undefined && this.chance(0.65)) return known;
    if (!T.isScalar(type))
      return this.construct(
        type,
        range(T.partCount(type)!).map((i) => this.any(T.partType(type, i)!)),
      );
    if (this.chance(0.35)) return this.constant(type, this.scalarValue(type));
    const index = this.op('add', this.builtin('localIndex'), this.roll(inputLength - this.invocations));
    const loaded = this.keep(this.load(placeAt(this.input(isFloat(type) ? 'f32' : 'u32'), index)));
    if (type === 'bool') return this.op('lt', this.op('and', loaded, 7), 1 + this.roll(7));
    if (type === 'u64') return this.bitcast(type, this.construct('vec2<u32>', [loaded, this.any('u32')]));
    return this.convert(type, loaded);
  }

  /** A u32 that is provably the same across the workgroup. */
  uniformWord() {
    const known = this.find(({ isUniform }) => isUniform === true);
    const index = known ?? this.member(this.builtin('workgroupId'), this.roll(2));
    const at = this.op('rem', this.op('add', index, this.roll(inputLength)), inputLength);
    return this.chance(0.2) ? index : this.load(placeAt(this.input('u32'), at));
  }

  scalarsIn(value: Id): Id[] {
    const type = this.typeOf(value);
    return T.isScalar(type) ? [value] : range(T.partCount(type)!).flatMap((i) => this.scalarsIn(this.member(value, i)));
  }

  /** Makes the kernel's result depend on an exact value. */
  observe(value: Id) {
    let digest = this.load(this.context.digest);
    for (const scalar of this.scalarsIn(value)) {
      const type = this.typeOf(scalar);
      const words =
        type === 'u64'
          ? this.scalarsIn(this.bitcast('vec2<u32>', scalar))
          : [isFloat(type) ? this.convert('i32', this.op('mul', this.convert('f32', scalar), 8)) : scalar];
      for (const word of words) digest = this.apply('add', this.op('mul', digest, 16777619), this.convert('u32', word));
    }
    this.store(this.context.digest, digest);
  }

  /** Puts a tame value in scope, and mostly observes it too. */
  yield(value: Id) {
    if (this.chance(0.85)) this.observe(value);
    return this.keep(value);
  }

  /** Observes an exact result whose floats may not be tame, and puts a tamed one in scope. */
  yieldExact(value: Id) {
    const type = this.typeOf(value);
    if (!isFloat(type)) return void this.yield(value);
    this.observe(value);
    if (!T.isMatrix(type)) this.keep(this.op('max', this.op('min', this.apply('floor', value), 4), -4));
  }

  /** Stores floats that are right only within a bound. */
  yieldInexact(value: Id) {
    if (this.context.isPure) return;
    const floats = this.buffer('floats', 'write', () => array('f32'), this.total * floatSlots);
    const first = this.op('mul', this.own(), floatSlots);
    for (const scalar of this.scalarsIn(value).slice(0, 4))
      this.store(placeAt(floats, this.op('add', first, this.floatsUsed++ % floatSlots)), this.convert('f32', scalar));
  }

  randomType(inBuffer: boolean, depth = 2): Type {
    const form = this.roll(depth === 0 ? 6 : 10);
    const scalar = this.pick(['u32', 'u32', 'i32', 'f32', 'f32', 'f16', 'bf16', inBuffer ? 'u32' : 'bool'] as const);
    if (form < 3) return this.chance(0.12) ? 'u64' : scalar;
    const side = () => 2 + this.roll(3);
    if (form < 5 || (form === 5 && !isFloat(scalar))) return T.numericOf(scalar, side());
    if (form === 5) return T.numericOf(scalar, side(), side());
    if (form < 8) return array(this.randomType(inBuffer, depth - 1), 1 + this.roll(3));
    const fields = range(1 + this.roll(3)).map((i) => ({
      name: `m${i}`,
      type: this.randomType(inBuffer, depth - 1),
      ...(this.chance(0.1) && { align: 32 }),
    }));
    return { kind: 'struct', fields };
  }

  /** A random way further into a place, in bounds. */
  into(place: Place): Place {
    const type = this.typeOf(place);
    const count = T.partCount(type)!;
    if (count === 0 || this.chance(0.25)) return place;
    const index = () => this.convert(this.pick(['u32', 'u32', 'i32']), this.below(count));
    const step = T.isStruct(type) || this.chance(0.4) ? { member: this.roll(count) } : { index: index() };
    return this.into({ root: place.root, path: [...place.path, step] });
  }

  /** New workgroup memory, unless the kernel would then pass the portable limit. */
  shared(type: Type, label?: string) {
    const bytes = byteSize(type) + 32;
    if (this.workgroupBytes + bytes > 12000) return undefined;
    this.workgroupBytes += bytes;
    return this.global({ space: 'workgroup', type, label });
  }
}
