/**
 * The queue of one open device. Commands reach the driver in the order given: most at once, and the rest as soon as
 * the command before has finished waiting. A wait polls, since koffi's own threads have no CUDA context.
 */
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Eventually } from '../../src/gpu/command.js';
import type { Card } from './card.js';
import { statuses } from './errors.js';
import type { Library } from './library.js';

const nonBlocking = 1;

/** In milliseconds: a wait spins at first, then turns the event loop between polls, and at last sleeps between them. */
const patience = { spin: 0.05, turn: 5 };

export class Stream {
  readonly library: Library;
  readonly handle: bigint;
  /** Settles when the last command that had to wait is done. */
  private tail: Promise<unknown> | undefined;

  constructor(readonly card: Card) {
    this.library = card.library;
    this.enter();
    this.handle = this.library.handle('cuStreamCreate', nonBlocking);
  }

  /** Other devices and other libraries share the thread, so this follows every `await`. */
  enter(): void {
    this.library.check('cuCtxSetCurrent', this.library.raw.cuCtxSetCurrent(this.card.context));
  }

  /** Whether no command is waiting, so that the next may reach the driver at once. */
  get isFree(): boolean {
    return this.tail === undefined;
  }

  /** Runs `command(operand)` in its turn. */
  inOrder<A, B = undefined>(command: (operand: B) => Eventually<A>, operand?: B): Eventually<A> {
    const answer =
      this.tail === undefined
        ? this.start(command, operand as B)
        : this.tail.then(() => this.start(command, operand as B));
    if (answer instanceof Promise) this.holdUntil(answer);
    return answer;
  }

  private start<A, B>(command: (operand: B) => A, operand: B): A {
    this.enter();
    return command(operand);
  }

  private holdUntil(answer: Promise<unknown>): void {
    const settle = (): void => {
      if (this.tail === tail) this.tail = undefined;
    };
    const tail = (this.tail = answer.then(settle, settle));
  }

  /** Gives something back. That fails only on a lost device, which the next command that can fail reports. */
  release(command: () => Eventually<void>): void {
    try {
      void this.inOrder(command)?.catch(() => undefined);
    } catch {
      // As above.
    }
  }

  /** Spins for up to that many milliseconds, and says whether the device has then done all that it was given. */
  idlesWithin(milliseconds: number): boolean {
    const { library, handle } = this;
    const end = performance.now() + milliseconds;
    this.enter();
    let status: number;
    do status = library.raw.cuStreamQuery(handle);
    while (status === statuses.notReady && performance.now() < end);
    if (status !== statuses.notReady) library.check('cuStreamQuery', status);
    return status !== statuses.notReady;
  }

  /** Waits until the device has done all that it was given. */
  async idle(): Promise<void> {
    const start = performance.now();
    for (let spin = patience.spin; !this.idlesWithin(spin); spin = 0)
      await (performance.now() - start < patience.turn ? setImmediate() : setTimeout(1));
  }
}
