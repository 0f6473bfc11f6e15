/** Async copies become plain ones, so commits and waits have nothing left to do. */
import type { Kernel } from '../../ir/kernel.js';
import type { CopyAsync, Id, Place } from '../../ir/statement.js';
import { numericOf } from '../../types/inspect.js';
import type { Scalar } from '../../types/type.js';
import type { Emitter } from '../emitter.js';
import { rewrite } from '../rewrite.js';
import { isAsyncCopying, someStatement } from './search.js';
import { elementAt, into, multiplesIn, range, splitPlace, withU32 } from './toolkit.js';

const WIDE = 4;
const MOST_UNROLLED = 16;

function copy(emit: Emitter, { to, from, count, valid }: CopyAsync, isMultiple: ReturnType<typeof multiplesIn>): void {
  const element = emit.typeOf(from);
  const isAligned = ({ path }: Place): boolean =>
    path.slice(-1).every((step) => 'index' in step && isMultiple(step.index, WIDE));
  const isWide =
    ['f32', 'f16', 'i32', 'u32'].includes(element as string) && count % WIDE === 0 && isAligned(to) && isAligned(from);
  const width = isWide ? WIDE : 1;
  const type = isWide ? numericOf(element as Scalar, WIDE) : element;
  const view = isWide ? 'wide' : undefined;
  const [[target, targetStart], [source, sourceStart]] = [splitPlace(emit, to), splitPlace(emit, from)];

  const copyAt = (offset: Id): void => {
    const index = emit.apply('add', sourceStart, offset);
    const load = (): Id => emit.value({ kind: 'load', type, place: into(source, { index }), view });
    const guarded = (limit: Id): Id => {
      const copied = emit.variable(type, undefined, 'copied');
      const exists = (i: number): Id => emit.apply('lt', withU32(emit, 'add', offset, i), limit);
      const partly = (): void => {
        for (const i of range(width - 1))
          emit.if(exists(i), () =>
            emit.store(into(copied, { member: i }), emit.load(elementAt(emit, source, index, i))),
          );
      };
      emit.if(exists(width - 1), () => emit.store(copied, load()), partly);
      return emit.load(copied);
    };
    const value = valid === undefined ? load() : guarded(valid);
    emit.effect({ kind: 'store', place: into(target, { index: emit.apply('add', targetStart, offset) }), value, view });
  };
  if (count > MOST_UNROLLED) emit.for(emit.u32(0), emit.u32(count), copyAt, emit.u32(width));
  else for (const i of range(count / width)) copyAt(emit.u32(i * width));
}

/** Copies that are provably aligned move four elements at a time, through `wide` views. */
export function lowerAsyncCopies(kernel: Kernel): Kernel {
  if (!someStatement(kernel, isAsyncCopying)) return kernel;
  const isMultiple = multiplesIn(kernel);
  return rewrite(kernel, (statement, emit) => {
    if (statement.kind === 'copyAsync') copy(emit, statement, isMultiple);
    return isAsyncCopying(statement) ? null : undefined;
  });
}
