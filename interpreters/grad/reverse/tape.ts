/**
 * Each invocation's stack of saved values. If the loops' constant bounds prove it short, it is private memory. Otherwise
 * it is a buffer that the host sizes: the kernel reports how much it needed, and leaves out its reverse sweep if that was
 * more than it had. It holds floats, so an integer is two halves, which no device rounds or flushes.
 */
import { array, isFloat, type Scalar, struct, type Type } from '../../../src/index.js';
import { type Emitter, type FunctionDefinition, type Id, partCount, type Place, placeAt } from '../../ir/index.js';
import { assemble, partsOf, split } from '../floats.js';
import { freeName } from '../shadow.js';

/** The most floats that an invocation keeps in private memory. */
const mostPrivate = 512;

export const wordsOf = (type: Type): number =>
  partCount(type) !== 0
    ? partsOf(type).reduce((sum, part) => sum + wordsOf(part), 0)
    : type === 'u64'
      ? 4
      : type === 'u32' || type === 'i32'
        ? 2
        : 1;

/** Which workgroups run, and how many floats each of their invocations may push. */
const tapeWindow = struct({ first: 'u32', count: 'u32', capacity: 'u32' });

/** The names of the bindings that a tape in a buffer takes. */
export interface TapeBindings {
  /** An `array<f32>`, with `capacity` floats for each invocation of `count` workgroups. */
  readonly values: string;
  /** A uniform `{ first, count, capacity }` of u32. Only `count` workgroups from `first` on run, and a capacity of 0 only measures. */
  readonly window: string;
  /** An `atomic<u32>`, which gets the most floats that an invocation needed. If that is over `capacity`, the results are void. */
  readonly needed: string;
}

export class Tape {
  private readonly pusher: FunctionDefinition;
  private readonly popper: FunctionDefinition;

  constructor(private readonly emit: Emitter) {
    // Their bodies come last, when it is known where the tape lies.
    this.pusher = { id: emit.fresh(), parameters: [], body: [] };
    this.popper = { id: emit.fresh(), parameters: [], result: 'f32', body: [] };
  }

  push(value: Id): void {
    const { emit } = this;
    for (const scalar of split(emit, value)) {
      const type = emit.typeOf(scalar);
      if (type === 'u64') this.push(emit.bitcast('vec2<u32>', scalar));
      else if (isFloat(type) || type === 'bool') emit.call(this.pusher, emit.convert('f32', scalar));
      else {
        const word = emit.bitcast('u32', scalar);
        for (const half of [emit.apply('and', word, emit.u32(0xffff)), emit.apply('shr', word, emit.u32(16))])
          emit.call(this.pusher, emit.convert('f32', half));
      }
    }
  }

  pop(type: Type): Id {
    const words = Array.from({ length: wordsOf(type) }, () => this.emit.call(this.popper));
    const { emit } = this;
    const half = (): Id => emit.convert('u32', words.pop() as Id);
    const next = (scalar: Scalar): Id =>
      scalar === 'u64'
        ? emit.bitcast(scalar, assemble(emit, 'vec2<u32>', next))
        : isFloat(scalar) || scalar === 'bool'
          ? emit.convert(scalar, words.pop() as Id)
          : emit.bitcast(scalar, emit.apply('or', half(), emit.apply('shl', half(), emit.u32(16))));
    return assemble(emit, type, next);
  }

  private define(top: Place, cell: (position: Id) => Place, capacity?: () => Id): void {
    const { emit } = this;
    const push = emit.function('tape_push', ['f32'], (value) => {
      const position = emit.load(top);
      const write = (): void => emit.store(cell(position), value as Id);
      if (capacity === undefined) write();
      else emit.if(emit.apply('lt', position, capacity()), write);
      // It saturates, so that an endless tape cannot wrap round to one that fits.
      emit.store(top, emit.apply('add', emit.apply('min', position, emit.u32(2 ** 32 - 2)), emit.u32(1)));
      return undefined;
    });
    const pop = emit.function('tape_pop', [], () => {
      const position = emit.apply('sub', emit.load(top), emit.u32(1));
      emit.store(top, position);
      return emit.load(cell(position));
    });
    emit.functions.splice(-2, 2, { ...push, id: this.pusher.id }, { ...pop, id: this.popper.id });
  }

  /** Writes the entry point from its two sweeps. `agree` tells whether a condition holds in every invocation that must go on together. */
  enclose(
    most: number,
    forward: () => void,
    reverse: () => void,
    agree: (condition: Id) => Id,
  ): TapeBindings | undefined {
    const { emit } = this;
    const top = most > 0 ? placeAt(emit.global({ space: 'private', type: 'u32', label: 'tape_top' })) : undefined;
    if (top === undefined || most <= mostPrivate) {
      const root = top && emit.global({ space: 'private', type: array('f32', most), label: 'tape' });
      if (top !== undefined) this.define(top, (position) => placeAt(root as Id, position));
      forward();
      return void reverse();
    }
    const names = {
      values: freeName(emit, 'tape'),
      window: freeName(emit, 'tape_window'),
      needed: freeName(emit, 'tape_needed'),
    };
    const slot = { group: 0, binding: 0, space: 'storage', access: 'read-write' } as const;
    const values = emit.global({ ...slot, name: names.values, type: array('f32'), scratch: true });
    const needed = emit.global({ ...slot, name: names.needed, type: 'atomic<u32>' });
    const window = emit.global({ ...slot, space: 'uniform', access: 'read', name: names.window, type: tapeWindow });
    const field = (member: number): Id => emit.load({ root: window, path: [{ member }] });
    const size = (): Id => emit.u32(emit.kernel.workgroup.reduce((a, b) => a * b));
    const fma = (a: Id, b: Id, c: Id): Id => emit.apply('add', emit.apply('mul', a, b), c);
    const group = (): Id => {
      const [[x, y, z], [width, height]] = (['workgroupId', 'workgroupCount'] as const).map((name) =>
        split(emit, emit.builtin(name)),
      ) as [[Id, Id, Id], [Id, Id]];
      return emit.apply('sub', fma(fma(z, height, y), width, x), field(0));
    };
    // Neighbouring invocations use neighbouring floats.
    const cell = (position: Id): Place =>
      placeAt(values, fma(fma(position, field(1), group()), size(), emit.builtin('localIndex')));
    this.define(top, cell, () => field(2));
    emit.if(emit.apply('lt', group(), field(1)), () => {
      forward();
      const used = emit.apply('max', emit.load(top), emit.u32(1));
      emit.value({ kind: 'atomic', type: 'u32', op: 'max', place: placeAt(needed), args: [used] });
      emit.if(agree(emit.apply('le', used, field(2))), reverse);
    });
    return names;
  }
}
