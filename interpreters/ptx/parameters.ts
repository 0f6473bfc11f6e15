/**
 * How bindings become kernel parameters: the contract between the printer and whoever launches its text.
 * Parameters follow the order of the bindings, each at its natural alignment, as the members of a C struct do.
 */
import type { Binding } from '../../src/ir/kernel.js';
import type { Sampler, TextureFormat } from '../../src/ir/operations/texture.js';
import { layoutOf, roundUp, lengthIn } from '../../src/types/layout.js';

/** What a module fixes about one binding: a uniform given by value, the format of a texture, or a sampler. */
export type Specific = 'by-value' | TextureFormat | Sampler | undefined;

export interface Parameter {
  readonly name: string;
  readonly offset: number;
  readonly size: number;
  readonly align: number;
  /** Its type, if it is one scalar and not a block of bytes. */
  readonly scalar?: 'u32' | 'u64';
}

/** The parameters of one binding. A buffer array has an address and a length for each of its buffers. */
export interface Passing {
  /** A uniform's own bytes. */
  readonly value?: Parameter;
  readonly address?: Parameter;
  /** The u32 length of a run-time-sized array, or a texture's width, height and, unless it is plain 2D, planes. */
  readonly extent?: Parameter;
  /** The length to pass for a range of that many bytes. */
  readonly lengthOf?: (bytes: number) => number;
}

export interface Signature {
  readonly bindings: readonly Passing[];
  /** For an indirect dispatch, the address of its three workgroup counts. */
  readonly counts?: Parameter;
  /** The tensor maps of bulk copies, after those of the bindings. */
  readonly maps: readonly Parameter[];
  readonly parameters: readonly Parameter[];
}

export const tensorMapBytes = 128;

/** The bytes of parameters that uniforms may take between them. */
const valueBudget = 1024;

/** Which bindings are uniforms small enough to be passed by value. */
export function fitByValue(bindings: readonly Binding[]): boolean[] {
  let spent = 0;
  return bindings.map((binding) => {
    if (binding.space !== 'uniform' || binding.count !== undefined) return false;
    const size = roundUp(layoutOf(binding.type).size, 16);
    if (spent + size > valueBudget) return false;
    spent += size;
    return true;
  });
}

/** A name that is safe in PTX. The suffix keeps it apart from other names and from keywords. */
export const symbol = (name: string, suffix: string | number): string =>
  `${name
    .replace(/\W/g, '_')
    .replace(/^(?![a-z])/i, 'n')
    .slice(0, 64)}_${suffix}`;

export function signatureOf(
  bindings: readonly Binding[],
  specifics: readonly Specific[],
  indirect: boolean,
  maps = 0,
): Signature {
  const parameters: Parameter[] = [];
  const add = (name: string, size: number, align: number, scalar?: Parameter['scalar']): Parameter => {
    const last = parameters.at(-1);
    const parameter = {
      name,
      size,
      align,
      scalar,
      offset: roundUp(last === undefined ? 0 : last.offset + last.size, align),
    };
    parameters.push(parameter);
    return parameter;
  };
  const passing = (binding: Binding, position: number): Passing => {
    const name = symbol(binding.name, position);
    if (binding.space === 'sampler') return {};
    if (binding.space === 'texture') {
      const isPlain = binding.dimension === undefined && binding.multisampled !== true;
      return { address: add(name, 8, 8, 'u64'), extent: add(`${name}_size`, isPlain ? 8 : 12, 4) };
    }
    const layout = layoutOf(binding.type);
    if (specifics[position] === 'by-value') return { value: add(name, layout.size, 16) };
    const { count = 1 } = binding;
    const single = binding.count === undefined;
    const address = add(name, 8 * count, 8, single ? 'u64' : undefined);
    if (layout.runtimeStride === 0) return { address };
    const extent = add(`${name}_length`, 4 * count, 4, single ? 'u32' : undefined);
    return { address, extent, lengthOf: (bytes) => lengthIn(layout, bytes) };
  };
  return {
    bindings: bindings.map(passing),
    counts: indirect ? add('counts', 8, 8, 'u64') : undefined,
    maps: Array.from({ length: maps }, (_, position) => add(`map${position}`, tensorMapBytes, 64)),
    parameters,
  };
}

export const declareParameter = ({ name, size, align, scalar }: Parameter): string =>
  scalar === undefined ? `.param .align ${align} .b8 ${name}[${size}]` : `.param .${scalar} ${name}`;
