/**
 * Jumps, and the mask of the lanes that run together.
 *
 * The hardware does not promise that lanes which parted meet again, so `activemask` cannot stand for WGSL's active
 * invocations. Instead, a construct where lanes may part ends at a meeting point that all of them pass. A lane that
 * jumps out goes there first, the others learn by a vote who is left, and then it goes on. Votes that no subgroup
 * operation needs are left out, and where lanes provably stay together the mask is a constant.
 */
import type { Code, Operand } from '../code.js';
import type { Value } from '../values.js';

export const wholeWarp: Operand = '0xffffffff';

const jumpKinds = ['break', 'continue', 'return'] as const;
type JumpKind = (typeof jumpKinds)[number];

/** Where jumps of one kind land, or a meeting point, which takes them all. */
type Frame =
  | { readonly label: string; readonly catches: JumpKind }
  | { readonly label: string; readonly catches?: undefined; readonly reason: Operand; readonly taken: Set<JumpKind> };

export class Flow {
  /** The registers for the result of the function being printed. */
  result: Value = [];
  private readonly frames: Frame[] = [];

  /** `mask` is kept right only while `tracking`, which is off in code that no subgroup operation is in. */
  constructor(
    private readonly code: Code,
    public mask: Operand,
    public tracking: boolean,
  ) {}

  jump(kind: JumpKind, guard?: Operand): void {
    const frame = this.frames.findLast(({ catches }) => catches === undefined || catches === kind);
    if (frame === undefined) throw new Error(`The PTX printer met a ${kind} with nowhere to go.`);
    if (frame.catches === undefined) {
      frame.taken.add(kind);
      this.code.when(guard, 'mov.u32', frame.reason, `${jumpKinds.indexOf(kind) + 1}`);
    }
    this.code.when(guard, 'bra', frame.label);
  }

  /** Prints code whose jumps of that kind land just after it. */
  catching(catches: JumpKind, print: () => void): void {
    this.framed({ label: this.code.label(catches), catches }, print);
  }

  /** The lanes here for which the test holds. */
  vote(test: Operand): Operand {
    return this.code.fresh('b32', 'vote.sync.ballot.b32', test, this.mask);
  }

  /** Prints code in which lanes may part, and then the point where they meet. */
  meeting(tracking: boolean, print: () => void): void {
    const { code, mask } = this;
    const frame = { label: code.label('meet'), reason: code.fresh('b32', 'mov.u32', '0'), taken: new Set<JumpKind>() };
    this.tracking = tracking;
    this.framed(frame, print);
    this.tracking = true;
    this.mask = mask;
    if (frame.taken.size === 0) return;
    const came = (reason: number): Operand => code.fresh('pred', 'setp.eq.u32', frame.reason, `${reason}`);
    this.mask = this.vote(came(0));
    for (const kind of frame.taken) this.jump(kind, came(jumpKinds.indexOf(kind) + 1));
  }

  private framed(frame: Frame, print: () => void): void {
    this.frames.push(frame);
    this.code.scoped(print);
    this.frames.pop();
    this.code.mark(frame.label);
  }
}
