/** Prints the commands of one piece of a plan as the statements that encode them. */
import { type Formula, type Term, termsIn } from './formulas.js';
import type { Piece } from './plan.js';
import type { BufferId, Part, Quantity, Words } from './rehearsal.js';
import { byGroup, type Shader } from './shaders.js';
import { memberOf, type Names } from './text.js';

/** Longer statements are broken over lines. */
const width = 100;

/** Spells a piece's quantities in terms of its size. */
export class Speller {
  private readonly terms = new Map<Term, string>();

  constructor(
    private readonly piece: Piece,
    private readonly size: string,
  ) {}

  /** Declares the counts of tiles that these quantities use. */
  declare(quantities: readonly Quantity[], names: Names): string[] {
    return termsIn(quantities.map((each) => this.piece.formulas[each] as Formula)).map((term) => {
      const line = this.term(term);
      this.terms.set(term, names.fresh('tiles'));
      return `const ${this.term(term)} = ${line};`;
    });
  }

  quantity(quantity: Quantity): string {
    const source = this.piece.sources.get(quantity);
    if (source === undefined) return this.formula(this.piece.formulas[quantity] as Formula);
    return `${memberOf('words', source.parameter)}[${source.word}] as number`;
  }

  private formula({ term, times, plus }: Formula): string {
    // So large a constant is likely the bits of a float, or a mask.
    if (term === undefined) return plus < 2 ** 29 ? String(plus) : `0x${plus.toString(16)}`;
    const product = times === 1 ? this.term(term) : `${times} * ${this.term(term)}`;
    return plus === 0 ? product : `${product} ${plus < 0 ? '-' : '+'} ${Math.abs(plus)}`;
  }

  private term(term: Term): string {
    if (term.quotient === undefined) return this.size;
    const { of, by, rounding } = term.quotient;
    const dividend = of.times === 1 && of.plus === 0 ? this.formula(of) : `(${this.formula(of)})`;
    return this.terms.get(term) ?? `Math.${rounding}(${dividend} / ${by})`;
  }
}

function listOf(items: readonly string[]): string[] {
  const lines: string[] = [];
  for (const item of items)
    if ((lines.at(-1)?.length ?? width) + item.length < width) lines.push(`${lines.pop() as string} ${item},`);
    else lines.push(`  ${item},`);
  return lines;
}

/** `before [items] after`, on one line if it fits. */
function call(before: string, items: readonly string[], after: string): string[] {
  const line = `${before}[${items.join(', ')}]${after}`;
  return line.length <= width ? [line] : [`${before}[`, ...listOf(items), `]${after}`];
}

export function statementsOf(piece: Piece, size: string, shaders: ReadonlyMap<string, Shader>, names: Names): string[] {
  const { sizes, actions, quantities } = piece.rehearsal;
  const speller = new Speller(piece, size);
  const callers = new Set(Object.values(sizes));
  const spell = (quantity: Quantity): string => speller.quantity(quantity);
  const own = [...quantities.keys()].filter((each) => !callers.has(each));
  const lines = speller.declare(own, names);
  const memories = new Map<BufferId, { readonly name: string; readonly size: Quantity; readonly slot?: number }>(
    Object.entries(sizes).map(([name, quantity]) => [name, { name: memberOf('given', name), size: quantity }]),
  );
  // Memory that has been freed serves the next buffer.
  const [vacant, made] = [[] as number[], { slots: 0 }];

  function part({ of, offset, size: length }: Part): string {
    const { name = '', size: whole = 0 } = memories.get(of) ?? {};
    return spell(offset) === '0' && spell(length) === spell(whole)
      ? name
      : `slice(${name}, ${spell(offset)}, ${spell(length)})`;
  }
  const resource = (each: Part | Words): string =>
    'of' in each ? part(each) : `commands.words([${each.words.map(spell).join(', ')}])`;
  const grid = (counts: Part | readonly Quantity[]): string =>
    'of' in counts ? part(counts) : `[${counts.map(spell).join(', ')}]`.replace(/(, 1)+]$/, ']');

  for (const action of actions)
    switch (action.tag) {
      case 'make': {
        const [name, slot] = [names.fresh(action.label), vacant.pop() ?? made.slots++];
        memories.set(action.memory, { name, size: action.size, slot });
        const isUsed = action.isZeroed || piece.rehearsal.outline.includes(`"of":${action.memory},`);
        if (isUsed) lines.push(`const ${name} = scratch.take(${slot}, ${spell(action.size)});`);
        if (action.isZeroed) lines.push(`commands.clear(${name});`);
        break;
      }
      case 'free':
        vacant.push(memories.get(action.memory)?.slot as number);
        break;
      case 'clear':
        lines.push(`commands.clear(${part(action.part)});`);
        break;
      case 'copy':
        if ('of' in action.from) lines.push(`commands.copy(${part(action.from)}, ${part(action.to)});`);
        else
          lines.push(...call('commands.copy(commands.words(', action.from.words.map(spell), `), ${part(action.to)});`));
        break;
      case 'dispatch': {
        const shader = shaders.get(action.kernel) as Shader;
        const resources = byGroup(shader, action.bindings).map(resource);
        lines.push(...call(`commands.dispatch(compiled.${shader.name}, `, resources, `, ${grid(action.workgroups)});`));
      }
    }
  return lines;
}
