import { type Executor, executor, type Kernel } from 'isokernel';
import { type Id, rewrite } from 'isokernel/ir';

/** Strength reduction: a u32's product, quotient or remainder by a power of two becomes a shift or a mask. */
export const shifts = <B>(kernel: Kernel<B>): Kernel<B> =>
  rewrite(kernel, (statement, emit) => {
    if (statement.kind !== 'apply' || statement.type !== 'u32') return undefined;
    const [left, right] = statement.args as [Id, Id];
    const bits = Math.log2(Number(emit.constantOf(right)));
    if (!Number.isInteger(bits)) return undefined;
    if (statement.op === 'mul') return emit.apply('shl', left, emit.u32(bits));
    if (statement.op === 'div') return emit.apply('shr', left, emit.u32(bits));
    return statement.op === 'rem' ? emit.apply('and', left, emit.u32(2 ** bits - 1)) : undefined;
  });

/** A GPU's executor that runs every kernel after a pass. `check` holds it to the evaluator, which runs them as written. */
export const after = (pass: (kernel: Kernel) => Kernel, inner: Executor): Executor =>
  executor(`${inner.name} after ${pass.name}`, {
    Load: ({ source, ...command }) => inner.execute({ ...command, source: 'body' in source ? pass(source) : source }),
    otherwise: inner.execute,
  });
