/**
 * Host bytes that a step has taken and will upload later. They are copied only if the run has to wait first, since only
 * then can the caller change them: copy on wait.
 */
import { defer } from '../../free/free.js';
import type { Bound } from '../command.js';
import type { Gpu, GpuBlock } from '../program.js';

/** Loans that still view the caller's memory. It is empty whenever no run is under way on the stack. */
const open = new Set<Loan>();
/** Memory that no caller can reach, and so needs no copy. */
const unshared = new WeakSet<ArrayBufferLike>();

/** Says that nothing else holds these bytes. */
export function owned(bytes: Uint8Array): Uint8Array {
  unshared.add(bytes.buffer);
  return bytes;
}

export class Loan {
  constructor(public bytes: Uint8Array) {
    if (!unshared.has(bytes.buffer)) open.add(this);
  }

  /** The bytes, for their last use, which must come before the next wait. */
  end(): Uint8Array {
    open.delete(this);
    return this.bytes;
  }
}

/** The runner calls this before it waits. */
export function copyBorrowed(): void {
  if (open.size > 0) for (const loan of open) loan.bytes = owned(new Uint8Array(loan.end()));
}

/** Runs `body`, for which `borrow` keeps bytes as they are when it is called. */
export const borrowing = <A>(body: (borrow: (bytes: Uint8Array) => Loan) => GpuBlock<A>): Gpu<A> =>
  defer(function* () {
    const loans: Loan[] = [];
    try {
      return yield* defer(() => body((bytes) => loans[loans.push(new Loan(bytes)) - 1] as Loan));
    } finally {
      for (const loan of loans) loan.end();
    }
  });

/** A binding that later changes to the host's arrays do not reach. Uniforms are small, so they are copied at once. */
export const withOwnBytes = <B, T>(bound: Bound<B, T>): Bound<B, T> =>
  bound.kind === 'inline' ? { ...bound, bytes: new Uint8Array(bound.bytes) } : bound;
