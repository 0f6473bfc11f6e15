/** Why a shader cannot be read. A `Refusal` is thrown inside this folder and leaves it as a finding. */
import type { SourceLocation } from '../ir/statement.js';

/** A piece of syntax, by its offset in the preprocessed text. */
export interface Positioned {
  readonly start: number;
}

export class Refusal extends Error {
  constructor(
    message: string,
    readonly where: Positioned | SourceLocation,
    /** The text may be valid WGSL, so the refusal stands only if the entry point needs that text. */
    readonly onlyIfUsed = false,
    readonly kind: 'invalid' | 'unsupported' = 'invalid',
  ) {
    super(message);
  }
}

export function refuse(where: Positioned | SourceLocation, message: string): never {
  throw new Refusal(message, where);
}

export function unsupported(where: Positioned | SourceLocation, what: string): never {
  throw new Refusal(`${what} is not supported`, where, true, 'unsupported');
}

/** Each is far above what real shaders need, and low enough that passing it is refused within seconds. */
export const limits = {
  /** In all files read, and again after macros are expanded. */
  characters: 2 ** 22,
  /** After preprocessing. */
  tokens: 2 ** 19,
  includes: 4096,
  includeDepth: 64,
  macroDepth: 64,
  /** Of brackets of any kind, and of `#if`. */
  brackets: 255,
  /** Of operators, blocks, calls and declarations, counted together. */
  depth: 700,
  /** Expressions read, counting a function again for each memory that its pointers name. */
  steps: 2 ** 20,
  /** In one constant. */
  scalars: 2 ** 18,
  /** Members and elements in one type, written out in full, an array's element counting once. */
  typeParts: 2 ** 12,
  typeDepth: 64,
} as const;

/** The result, or why it is refused. */
export function orRefusal<A>(read: () => A): A | Refusal {
  try {
    return read();
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

/** The result, or nothing if it is refused. */
export function attempt<A>(read: () => A): A | undefined {
  const result = orRefusal(read);
  return result instanceof Refusal ? undefined : result;
}
