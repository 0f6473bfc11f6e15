/**
 * Collects instructions and gives their registers slots. A slot is reused once the last instruction that names its
 * register has run, or the loop around that instruction has ended. Functions never recurse, so each has slots of
 * its own. Instructions are made only after that, as closures over the final numbers.
 */
import { remembered } from '../../../src/ir/cached.js';
import type { SourceLocation } from '../../../src/ir/statement.js';
import type { Site } from '../machine/report.js';
import { bitsOf } from '../machine/shadows.js';
import type { Instruction, Program } from '../machine/workgroup.js';

/** 32 bits for each invocation. `first` and `last` are the instructions between which it must be kept. */
export class Register {
  slot = -1;
  first = -1;
  last = -1;
  /** The loop to whose end it must be kept as well. */
  outlives: Label | undefined = undefined;

  /** One that is `fixed` keeps its slot throughout. */
  constructor(readonly fixed = false) {}
}

/** The number of an instruction, once it is placed. */
export class Label {
  position = -1;
}

export function slotsOf(registers: readonly Register[]): Int32Array {
  const slots = new Int32Array(registers.length);
  for (let i = 0; i < slots.length; i++) slots[i] = (registers[i] as Register).slot;
  return slots;
}

/** A statement's place is looked up only for a finding. */
class LazySite implements Site {
  constructor(
    private readonly source: { readonly at?: SourceLocation },
    readonly subject: string,
    readonly signedIndex: boolean,
  ) {}

  get at(): SourceLocation | undefined {
    return this.source.at;
  }
}

export class Assembler {
  private readonly makers: (() => Instruction)[] = [];
  /** The registers that are not fixed, in the order of their first instruction. */
  private readonly temporaries: Register[] = [];
  private readonly constants = new Map<number, Register>();
  private readonly loops: { readonly start: number; readonly end: Label }[] = [];
  private readonly functionStarts = new Set<number>();
  private readonly sites: Site[] = [{ at: undefined, subject: '' }];
  private rows = 0;

  fixed(): Register {
    const register = new Register(true);
    register.slot = this.rows++;
    return register;
  }

  constant(bits: number): Register {
    return remembered(this.constants, bits | 0, () => new Register(true));
  }

  floatConstant(value: number): Register {
    return this.constant(bitsOf(value));
  }

  site(source: { readonly at?: SourceLocation }, subject = '', signedIndex = false): number {
    return this.sites.push(new LazySite(source, subject, signedIndex)) - 1;
  }

  /** Adds an instruction that reads or writes these registers. */
  emit(registers: readonly Register[], make: () => Instruction): void {
    const position = this.makers.push(make) - 1;
    for (const register of registers) {
      if (register.fixed) continue;
      if (register.first < 0) {
        register.first = position;
        this.temporaries.push(register);
      }
      register.last = position;
      for (let depth = this.loops.length - 1; depth >= 0 && (this.loops[depth]?.start ?? -1) > register.first; depth--)
        register.outlives = this.loops[depth]?.end;
    }
  }

  place(label = new Label()): Label {
    label.position = this.makers.length;
    return label;
  }

  /** `end` must be placed after the loop's last instruction. */
  loop(end: Label, body: (start: Label) => void): void {
    this.loops.push({ start: this.makers.length, end });
    body(this.place());
    this.loops.pop();
  }

  beginFunction(): Label {
    this.functionStarts.add(this.makers.length);
    return this.place();
  }

  finish(): Pick<Program, 'code' | 'rows' | 'constants' | 'sites'> {
    this.allocate();
    const { rows, sites } = this;
    [...this.constants.values()].forEach((register, i) => (register.slot = rows + i));
    const constants = Int32Array.from(this.constants.keys());
    const code = this.makers.map((make) => make());
    return { code, rows, constants, sites };
  }

  private allocate(): void {
    const expiring = new Map<number, number[]>();
    let free: number[] = [];
    let next = 0;
    for (let position = 0; position < this.makers.length; position++) {
      for (const slot of expiring.get(position) ?? []) free.push(slot);
      expiring.delete(position);
      if (this.functionStarts.has(position)) free = [];
      while (this.temporaries[next]?.first === position) {
        const register = this.temporaries[next++] as Register;
        register.slot = free.pop() ?? this.rows++;
        const end = Math.max(register.last + 1, register.outlives?.position ?? 0);
        remembered(expiring, end, () => []).push(register.slot);
      }
    }
  }
}
