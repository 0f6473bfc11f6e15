/**
 * A growing list of PTX instructions over virtual registers.
 *
 * A register from `pure` is written once, so equal instructions are shared within a scope, and those that nothing
 * reads are left out of the text. A register from `register` may be written often: never pass one to `pure` unless
 * it stays the same for the rest of the scope.
 */

/** A register, an immediate or a symbol, as PTX spells it. */
export type Operand = string;

/** A class of registers. Integers and floats of one width share one. */
export type Bank = 'pred' | 'b16' | 'b32' | 'b64';

const prefixes: Record<Bank, string> = { pred: '%p', b16: '%h', b32: '%r', b64: '%d' };
const registerPattern = /%[phrd]\d+/g;

interface Line {
  readonly text: string;
  /** Present if the line's only effect is to write these. */
  readonly defines?: readonly Operand[];
}

export const isRegister = (operand: Operand): boolean => operand.startsWith('%');
export const braces = (operands: readonly Operand[]): Operand => `{${operands.join(', ')}}`;
/** The opposite of a guard. */
export const unless = (guard: Operand): Operand => (guard.startsWith('!') ? guard.slice(1) : `!${guard}`);

const instruction = (opcode: string, operands: readonly Operand[]): string =>
  `  ${opcode}${operands.length === 0 ? '' : ` ${operands.join(', ')}`};`;

export class Code {
  private readonly counts: Record<Bank, number> = { pred: 0, b16: 0, b32: 0, b64: 0 };
  private readonly prologue: Line[] = [];
  private readonly body: Line[] = [];
  private readonly rare: Line[] = [];
  private lines = this.body;
  private readonly sharedAtEntry = new Map<string, Operand>();
  private readonly shared = new Map<string, Operand>();
  /** The keys of `shared`, oldest first. */
  private readonly history: string[] = [];
  private readonly printedOnce = new Set<string>();
  private labels = 0;
  /** The lowest PTX version that has every instruction so far, times ten. */
  version = 0;

  requireVersion(version: number): void {
    this.version = Math.max(this.version, version);
  }

  register(bank: Bank): Operand {
    return `${prefixes[bank]}${this.counts[bank]++}`;
  }

  emit(opcode: string, ...operands: Operand[]): void {
    this.lines.push({ text: instruction(opcode, operands) });
  }

  /** An instruction that runs where `guard` holds, or everywhere without one. */
  when(guard: Operand | undefined, opcode: string, ...operands: Operand[]): void {
    this.emit(guard === undefined ? opcode : `@${guard} ${opcode}`, ...operands);
  }

  /** An instruction that is needed only if one of `defines` is read later in the text. */
  define(defines: readonly Operand[], opcode: string, ...operands: Operand[]): void {
    this.lines.push({ text: instruction(opcode, operands), defines });
  }

  /** The result of an instruction that reads something changeable, or that other lanes take part in. */
  fresh(bank: Bank, opcode: string, ...operands: Operand[]): Operand {
    const result = this.register(bank);
    this.define([result], opcode, result, ...operands);
    return result;
  }

  /** The result of an instruction that depends on its operands alone. */
  pure(bank: Bank, opcode: string, ...operands: Operand[]): Operand {
    const key = `${opcode} ${operands.join()}`;
    const atEntry = this.lines === this.prologue;
    const known = this.sharedAtEntry.get(key) ?? (atEntry ? undefined : this.shared.get(key));
    if (known !== undefined) return known;
    const result = this.fresh(bank, opcode, ...operands);
    (atEntry ? this.sharedAtEntry : this.shared).set(key, result);
    if (!atEntry) this.history.push(key);
    return result;
  }

  /** An instruction that need not run again where it has surely run. */
  once(opcode: string): void {
    if (this.shared.has(opcode)) return;
    this.emit(opcode);
    this.printedOnce.add(opcode);
    this.shared.set(opcode, '');
    this.history.push(opcode);
  }

  /** Whether `once` has printed it anywhere so far. */
  hasPrintedOnce(opcode: string): boolean {
    return this.printedOnce.has(opcode);
  }

  label(hint: string): string {
    return `$${hint}${this.labels++}`;
  }

  mark(label: string): void {
    this.lines.push({ text: `${label}:` });
  }

  /** Prints instructions that control may skip, so that no later one relies on their results. */
  scoped<A>(print: () => A): A {
    const depth = this.history.length;
    const result = print();
    for (const key of this.history.splice(depth)) this.shared.delete(key);
    return result;
  }

  /** Prints instructions that are jumped over where `guard` holds. */
  skipping(guard: Operand, hint: string, print: () => void): void {
    const label = this.label(hint);
    this.when(guard, 'bra', label);
    this.scoped(print);
    this.mark(label);
  }

  /** Prints at the kernel's start, where every invocation passes. Operands must come from there too. */
  atEntry<A>(print: () => A): A {
    return this.into(this.prologue, print);
  }

  /** Prints `usual`, and out of the way an alternative to it that runs where `guard` holds. */
  rarely(guard: Operand, alternative: () => void, usual: () => void): void {
    const [detour, back] = [this.label('rare'), this.label('back')];
    this.when(guard, 'bra', detour);
    this.scoped(usual);
    this.mark(back);
    this.into(this.rare, () => {
      this.mark(detour);
      this.scoped(alternative);
      this.emit('bra', back);
    });
  }

  private into<A>(lines: Line[], print: () => A): A {
    const outer = this.lines;
    this.lines = lines;
    const result = print();
    this.lines = outer;
    return result;
  }

  /** The register declarations and the instructions that are needed. */
  finish(): string[] {
    const read = new Set<Operand>();
    const kept: string[] = [];
    for (const section of [this.rare, this.body, this.prologue])
      for (const { text, defines } of section.toReversed()) {
        if (defines !== undefined && !defines.some((register) => read.has(register))) continue;
        for (const register of text.match(registerPattern) ?? []) read.add(register);
        kept.push(text);
      }
    const declarations = (Object.keys(prefixes) as Bank[])
      .filter((bank) => this.counts[bank] > 0)
      .map((bank) => `  .reg .${bank} ${prefixes[bank]}<${this.counts[bank]}>;`);
    return [...declarations, '', ...kept.reverse()];
  }
}
