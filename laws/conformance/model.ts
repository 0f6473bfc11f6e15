/** What a correct executor would hold, in plain arrays, and the rules that a use of it can break. */
import type { BufferHandle, BufferRange, MemoryUsage, RecordingHandle, TextureHandle } from '../../src/gpu/command.js';
import type { GpuError } from '../../src/gpu/error.js';
import type { Span } from './steps.js';

export type Tag = GpuError['tag'];

export interface ModelResource<H> {
  readonly handle: H;
  readonly words: Uint32Array;
  /** Made on the second device. */
  readonly foreign?: boolean;
  freed: boolean;
}

/** What a command does to the model unless it has faults, and what it needs to stay alive. */
export interface Effect {
  readonly uses: readonly { readonly freed: boolean }[];
  readonly apply: () => void;
}

export interface Recorded {
  readonly handle: RecordingHandle;
  readonly effects: readonly Effect[];
  freed: boolean;
}

export interface Model {
  readonly buffers: ModelResource<BufferHandle>[];
  readonly textures: ModelResource<TextureHandle>[];
  readonly recordings: Recorded[];
  /** The grid of indirect dispatches. No other step can name it, so it stays small. */
  readonly counts: ModelResource<BufferHandle>;
}

export const pick = <A>(made: readonly A[], choice: number): A | undefined => made[choice % made.length];

/** A rule's tag if it is broken. A command that breaks several may fail with any of their tags. */
export const broken = (tag: Tag, condition: boolean | undefined): Tag[] => (condition === true ? [tag] : []);

/** Words that differ at every index and for every salt. */
export const pattern = (length: number, salt: number): Uint32Array =>
  Uint32Array.from({ length }, (_, i) => Math.imul(i + 1, 0x9e3779b1) ^ Math.imul(salt + 1, 0x85ebca6b));

/** A span as a command names it, and as the model holds it. */
export interface View {
  readonly memory: ModelResource<BufferHandle>;
  readonly range: BufferRange;
  readonly words: Uint32Array;
  readonly faults: readonly Tag[];
}

/** A binding starts at a multiple of 64 words, and anything else at any word. */
export function viewOf({ buffers }: Model, span: Span, alignment: 1 | 64 = 1): View | undefined {
  const memory = pick(buffers, span.buffer);
  if (memory === undefined) return undefined;
  const { length } = memory.words;
  const start = Math.floor((span.start % (length + 1)) / alignment) * alignment;
  const words = span.fault === 'past-the-end' ? length - start + 1 : Math.min(span.words, length - start);
  const offset = 4 * start + (span.fault === 'odd-offset' ? 2 * alignment : 0);
  const size = 4 * words + (span.fault === 'odd-size' ? 2 : 0);
  return {
    memory,
    range: { kind: 'range', buffer: memory.handle, offset, size },
    words: memory.words.subarray(start, start + words),
    faults: [
      ...broken('released', memory.freed),
      ...broken('misaligned', span.fault === 'odd-offset' || span.fault === 'odd-size'),
      ...broken('out-of-range', offset + size > 4 * length),
    ],
  };
}

/** What `MemoryUsage` must answer for the first device or the second. */
export function usageOf(model: Model, foreign: boolean): MemoryUsage {
  const live = <A extends { freed: boolean; foreign?: boolean }>(made: readonly A[]): A[] =>
    made.filter((each) => !each.freed && (each.foreign ?? false) === foreign);
  const [buffers, textures] = [live([model.counts, ...model.buffers]), live(model.textures)];
  return {
    buffers: buffers.length,
    textures: textures.length,
    recordings: live(model.recordings).length,
    bytes: [...buffers, ...textures].reduce((sum, { words }) => sum + words.byteLength, 0),
  };
}
