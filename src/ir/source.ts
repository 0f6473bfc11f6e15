/** What `Load` takes: a kernel, or WGSL text together with our reading of it. */
import type { either as E } from 'fp-ts';
import type { Finding } from './finding.js';
import { type BindingSlot, bindingsOf, type Kernel } from './kernel.js';
import type { SourceLocation } from './statement.js';

/** WGSL text. WebGPU runs the text itself, and every other back end runs the reading. */
export interface WgslSource {
  /** For messages. */
  readonly name: string;
  /** After preprocessing. */
  readonly text: string;
  readonly entry: string;
  /** Values for `override` declarations, keyed as WebGPU wants them. */
  readonly constants: Readonly<Record<string, number>>;
  /** The kernel that the text means, or why it could not be read. */
  readonly reading: E.Either<readonly Finding[], Kernel>;
  /** The bindings that the entry point uses; those of the reading if there is one. If unknown, buffers bind by position in group 0. */
  readonly bindings?: readonly BindingSlot[];
  /** Names that the text declares as bindings but the entry point does not use. A dispatch may pass them. */
  readonly unused?: readonly string[];
  /** The text has immediates or wgpu's own spellings, which many devices refuse, so WebGPU runs a print of the reading. */
  readonly runsAsPrinted?: true;
  /** Where a position in `text` was in the original files. */
  readonly locate: (line: number, column: number) => SourceLocation;
}

/** Anything that can be loaded and dispatched. */
export type Source<B = unknown> = Kernel<B> | WgslSource;

export const isWgsl = (source: Source): source is WgslSource => 'text' in source;

/** The kernel that a source is or was read as. */
export const kernelOf = (source: Source): Kernel | undefined =>
  !isWgsl(source) ? source : source.reading._tag === 'Right' ? source.reading.right : undefined;

/** A source's bindings, in the order of a dispatch's. They are unknown for text that could not be read. */
export const slotsOf = (source: Source): readonly BindingSlot[] | undefined =>
  isWgsl(source) ? source.bindings : bindingsOf(source);

/** What a reader says of U+FFFD, which stands for bytes that could not be decoded. */
export const NOT_UTF8 = 'there are bytes here that are not UTF-8. Save the file as UTF-8';
