/** Reads the PTX that the printer writes. Every operand becomes a slot of 8 bytes in a thread's register file. */

export interface Instruction {
  readonly text: string;
  /** The opcode, split at its dots. */
  readonly parts: readonly string[];
  readonly guard?: { readonly slot: number; readonly holds: number };
  /** The slots of each operand: several for a vector, and that of its base for an address. */
  readonly operands: readonly (readonly number[])[];
  /** Of each operand that is an address. */
  readonly offsets: readonly number[];
  readonly label?: string;
}

export interface Module {
  readonly instructions: readonly Instruction[];
  readonly labels: ReadonlyMap<string, number>;
  /** A register file at the start: immediates in place, and rubbish in the registers. */
  readonly registers: BigUint64Array;
  readonly slots: ReadonlyMap<string, number>;
  readonly parameters: readonly { readonly offset: number; readonly size: number }[];
  readonly workgroup: readonly number[];
  readonly cluster: number;
  /** The cap on each thread's registers at entry, if there is one. */
  readonly registerCap: number | undefined;
  /** Static bytes of each space. Tables are at the lowest global addresses. */
  readonly sizes: Readonly<Record<string, number>>;
  readonly tables: Uint8Array;
}

export const rubbish = 0xcd;

function immediate(token: string): bigint | undefined {
  if (token.startsWith('0f')) return BigInt(`0x${token.slice(2)}`);
  return /^-?\d/.test(token) ? BigInt.asUintN(64, BigInt(token)) : undefined;
}

export function parse(text: string): Module {
  const sizes: Record<string, number> = { param: 0, shared: 0, local: 0, global: 16 };
  const [symbols, slots, labels] = [new Map<string, number>(), new Map<string, number>(), new Map<string, number>()];
  const [parameters, instructions, initial]: [Module['parameters'][number][], Instruction[], bigint[]] = [[], [], []];
  const words: number[] = [];

  const slotOf = (token: string): number => {
    if (!slots.has(token)) {
      const value = /^[%_]/.test(token) ? 0xcdcdcdcdcdcdcdcdn : (immediate(token) ?? BigInt(symbols.get(token)!));
      slots.set(token, initial.push(value) - 1);
    }
    return slots.get(token)!;
  };

  function declare([, space, align, bits, name, count, values]: RegExpMatchArray) {
    const size = (Number(bits) / 8) * Number(count ?? 1);
    const step = Number(align ?? size);
    const offset = Math.ceil(sizes[space!]! / step) * step;
    symbols.set(name!, offset);
    sizes[space!] = offset + size;
    if (space === 'param') parameters.push({ offset, size });
    values?.split(',').forEach((word, index) => (words[offset / 4 + index] = Number(word)));
  }

  function instruction(line: string): Instruction {
    const [, negated, guard, opcode, rest] = line.match(/^(?:@(!?)(\S+) )?([\w.:]+) ?(.*);$/)!;
    // A tensor map and its coordinates become two operands.
    const tokens = opcode === 'bra' ? [] : (rest!.replace('}]', '}').match(/\{[^}]*\}|[^, |]+/g) ?? []);
    const names = tokens.map((token) => token.replace(/[[\]{}]/g, '').split(token.startsWith('[') ? '+' : ', '));
    return {
      text: line,
      parts: opcode!.split('.'),
      guard: guard === undefined ? undefined : { slot: slotOf(guard), holds: negated === '' ? 1 : 0 },
      operands: names.map((list, at) => (tokens[at]!.startsWith('[') ? list.slice(0, 1) : list).map(slotOf)),
      offsets: names.map((list) => Number(list[1] ?? 0)),
      label: rest,
    };
  }

  for (const line of text.split('\n').map((each) => each.trim())) {
    const declaration = line.match(
      /\.(param|shared|local|global) (?:\.align (\d+) )?\.[bu](\d+) (\w+)(?:\[(\d*)\])?(?: = \{(.*)\})?/,
    );
    if (line.startsWith('.') && declaration !== null) declare(declaration);
    else if (line.endsWith(':')) labels.set(line.slice(0, -1), instructions.length);
    else if (/^[@a-z].*;$/.test(line)) instructions.push(instruction(line));
  }
  const tables = new Uint8Array(Uint32Array.from({ length: sizes['global']! / 4 }, (_, at) => words[at] ?? 0).buffer);
  const directive = (name: string) => text.match(`\n\\.${name} (.*)`)?.[1]!.split(',').map(Number);
  return {
    ...{ instructions, labels, registers: BigUint64Array.from(initial), slots, parameters, sizes, tables },
    workgroup: directive('reqntid')!,
    cluster: directive('reqnctapercluster')?.[0] ?? 1,
    registerCap: directive('maxnreg')?.[0],
  };
}
