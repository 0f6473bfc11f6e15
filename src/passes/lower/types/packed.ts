/**
 * Buffers that hold a 16-bit float become arrays of words, accessed by byte offset, for a device that has no 16-bit access.
 * The words of a writable one are atomic, so that stores to the two halves of a word do not undo each other.
 */
import type { AtomicOperator } from '../../../ir/operations/effects.js';
import { isReadOnly, type BufferSlot, type Declared, type Kernel, type Variable } from '../../../ir/kernel.js';
import type { AtomicAccess, Id, Place } from '../../../ir/statement.js';
import {
  containsType,
  isArray,
  isHostShareable,
  isVector,
  numericOf,
  partCount,
  partType,
  range,
  scalarIn,
  scalarOf,
} from '../../../types/inspect.js';
import { layoutOf, offsetOf } from '../../../types/layout.js';
import { isHalf } from '../../../types/scalars.js';
import { array, type ArrayType, type Half, type Type, vec, type Vector } from '../../../types/type.js';
import type { Emitter } from '../../emitter.js';
import { placeAt, rewrite } from '../../rewrite.js';
import { someStatement } from '../search.js';
import { indexOfStep, into, updateAtomically, withU32 } from '../toolkit.js';

type Buffer = (BufferSlot & Declared) | Variable;

/** Whether a value of the type is one word: a 32-bit scalar, or two halves. */
const fillsWord = (type: Type): boolean => partCount(type) === (isHalf(partType(type)) && isVector(type) ? 2 : 0);

function wordsFor(buffer: Buffer): Type {
  const { size } = layoutOf(buffer.type);
  if (buffer.space === 'uniform') return array('vec4<u32>', Math.ceil(size / 16));
  const word = isReadOnly(buffer) ? 'u32' : 'atomic<u32>';
  return array(word, buffer.space === 'storage' ? undefined : Math.ceil(size / 4));
}

/** One buffer's accesses. Every `offset` is a u32 value that counts bytes. */
class Words {
  constructor(
    private readonly emit: Emitter,
    private readonly buffer: Buffer,
  ) {}

  /** The offset and the type of a place. */
  locate({ path }: Place): [Id, Type] {
    let [offset, type] = [this.emit.u32(0), this.buffer.type];
    for (const step of path) {
      offset =
        'member' in step
          ? this.past(offset, offsetOf(type, step.member))
          : this.element(type, offset, indexOfStep(this.emit, step));
      type = partType(type, 'member' in step ? step.member : 0) as Type;
    }
    return [offset, type];
  }

  load(offset: Id, type: Type): Id {
    const { emit } = this;
    if (isHalf(type)) return emit.apply('index', this.load(offset, vec(2, type)), this.half(offset));
    if (fillsWord(type))
      return emit.bitcast(type, isReadOnly(this.buffer) ? emit.load(this.word(offset)) : this.atomic('load', offset));
    if (!isArray(type))
      return emit.construct(
        type,
        this.parts(type).map((part) => this.load(this.past(offset, part.offset), part.type)),
      );
    const whole = emit.variable(type);
    this.each(type, offset, (index, at) => emit.store(into(whole, { index }), this.load(at, type.element)));
    return emit.load(whole);
  }

  store(offset: Id, value: Id): void {
    const { emit } = this;
    const type = emit.typeOf(value);
    if (isHalf(type)) {
      const mask = emit.apply('shl', emit.u32(0xffff), withU32(emit, 'mul', this.half(offset), 16));
      this.atomic('and', offset, emit.apply('not', mask));
      this.atomic('or', offset, emit.apply('and', emit.bitcast('u32', emit.construct(vec(2, type), [value])), mask));
    } else if (fillsWord(type)) this.atomic('store', offset, emit.bitcast('u32', value));
    else if (isArray(type)) this.each(type, offset, (index, at) => this.store(at, emit.apply('index', value, index)));
    else
      for (const part of this.parts(type)) {
        const members = part.members.map((i) => emit.member(value, i));
        const at = this.past(offset, part.offset);
        this.store(at, members.length === 1 ? (members[0] as Id) : emit.construct(part.type, members));
      }
  }

  update(offset: Id, { op, type, args }: AtomicAccess): Id | null {
    const { emit } = this;
    const old =
      type === 'i32' && (op === 'min' || op === 'max')
        ? updateAtomically(emit, this.word(offset), (bits) =>
            emit.bitcast('u32', emit.apply(op, emit.bitcast(type, bits), ...args)),
          )
        : this.atomic(op, offset, ...args.map((arg) => emit.bitcast('u32', arg)));
    return op === 'store' ? null : emit.bitcast(type, old);
  }

  length(): Id {
    const { size, runtimeStride } = layoutOf(this.buffer.type);
    const bytes = withU32(this.emit, 'mul', this.emit.length(placeAt(this.buffer.id)), 4);
    return withU32(this.emit, 'div', withU32(this.emit, 'sub', bytes, size), runtimeStride);
  }

  /** The pieces of a vector, a matrix or a struct. The components of a vector of halves go in pairs, a word at a time. */
  private parts(type: Type): { offset: number; type: Type; members: number[] }[] {
    const [count, step] = [partCount(type) as number, isVector(type) && isHalf(scalarOf(type)) ? 2 : 1];
    return range(Math.ceil(count / step)).map((i) => {
      const members = range(Math.min(step, count - i * step)).map((j) => i * step + j);
      return {
        offset: offsetOf(type, i * step),
        type: members.length === 2 ? numericOf(scalarOf(type as Vector), 2) : (partType(type, i) as Type),
        members,
      };
    });
  }

  private each(type: ArrayType, offset: Id, visit: (index: Id, offset: Id) => void): void {
    this.emit.for(this.emit.u32(0), this.emit.u32(type.length ?? 0), (index) =>
      visit(index, this.element(type, offset, index)),
    );
  }

  private element(type: Type, offset: Id, index: Id): Id {
    return this.emit.apply('add', offset, withU32(this.emit, 'mul', index, layoutOf(type).stride));
  }

  private past(offset: Id, bytes: number): Id {
    return withU32(this.emit, 'add', offset, bytes);
  }

  private half(offset: Id): Id {
    return withU32(this.emit, 'and', withU32(this.emit, 'shr', offset, 1), 1);
  }

  private word(offset: Id): Place {
    const index = withU32(this.emit, 'shr', offset, 2);
    return this.buffer.space === 'uniform'
      ? placeAt(this.buffer.id, withU32(this.emit, 'shr', offset, 4), withU32(this.emit, 'and', index, 3))
      : placeAt(this.buffer.id, index);
  }

  private atomic(op: AtomicOperator, offset: Id, ...args: Id[]): Id {
    return this.emit.value({ kind: 'atomic', type: 'u32', op, place: this.word(offset), args });
  }
}

/** Afterwards no buffer holds `half`, and with `alsoWorkgroup` little workgroup memory does. Values still do. */
export function lowerPackedBuffers(kernel: Kernel, half: Half, alsoWorkgroup: boolean): Kernel {
  const isPackable = ({ id, space, type }: Buffer): boolean =>
    space === 'storage' ||
    space === 'uniform' ||
    (alsoWorkgroup &&
      space === 'workgroup' &&
      isHostShareable(type) &&
      !someStatement(kernel, (each) => each.kind === 'uniformLoad' && each.place.root === id));
  const buffers = new Map<Id, Buffer>();
  const holdsHalves = (type: Type): boolean => containsType(type, (part) => scalarIn(part) === half);
  const globals = kernel.globals.map((global) => {
    if (!('type' in global) || global.space === 'constant' || !holdsHalves(global.type) || !isPackable(global))
      return global;
    buffers.set(global.id, global);
    return { ...global, type: wordsFor(global) };
  });
  return rewrite({ ...kernel, globals }, (statement, emit) => {
    const buffer = 'place' in statement ? buffers.get(statement.place.root) : undefined;
    if (buffer === undefined || !('place' in statement)) return undefined;
    const words = new Words(emit, buffer);
    if (statement.kind === 'length') return words.length();
    const [offset, type] = words.locate(statement.place);
    if (statement.kind === 'atomic') return words.update(offset, statement);
    if (statement.kind !== 'store') return words.load(offset, type);
    words.store(offset, statement.value);
    return null;
  });
}
