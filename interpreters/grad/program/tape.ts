/**
 * The tape of a program: what undoes each step, and the contents that those need. Contents are kept by copy-on-write, so a
 * range is copied only when something is about to overwrite it, and a buffer that is freed lives on until it has been used.
 *
 * Inside a checkpoint it keeps only the buffers as they were at its start, and logs the rest. The backward pass plays that
 * log on a tape of its own, over copies.
 */
import { type BufferHandle, type BufferRange, Gpu, type GpuBlock, gpuError, type GpuF } from '../../../src/index.js';
import { filledSize } from '../../ir/index.js';
import { copy, overlap } from '../run/ranges.js';
import { mapRanges, type Pool, usesOf, wholeOf } from './memory.js';

/** Contents that are in use, and where they lie now. */
interface Holding {
  now: BufferRange;
  users: number;
}

/** What a range held at one moment. */
export class Kept {
  holding: Holding | undefined;

  constructor(readonly range: BufferRange) {}

  /** Where a part of the range lies now; undefined if it is no part of it. */
  locate(part: BufferRange): BufferRange | undefined {
    const [{ range }, { now }] = [this, this.holding as Holding];
    const start = part.offset - range.offset;
    if (part.buffer !== range.buffer || start < 0 || start + filledSize(part) > range.size) return undefined;
    return now.buffer === part.buffer ? part : { ...part, buffer: now.buffer, offset: now.offset + start };
  }
}

export type Entry =
  | { readonly tag: 'command'; readonly command: GpuF; readonly made?: BufferHandle }
  | { readonly tag: 'keep'; readonly kept: Kept; readonly range: BufferRange }
  | { readonly tag: 'undo'; readonly undo: () => GpuBlock<unknown> }
  | { readonly tag: 'checkpoint'; readonly step: 1 | -1 };

/** A checkpoint that is being logged. */
interface Segment {
  depth: number;
  readonly entries: Entry[];
  /** Each buffer that it uses, with its contents at the start; undefined for one that it made. */
  readonly starts: Map<BufferHandle, Kept | undefined>;
  readonly written: Set<BufferHandle>;
}

const texturesIn = (command: GpuF): { texture: object; isWritten: boolean }[] =>
  command.tag === 'Dispatch'
    ? command.bindings.flatMap((bound, index) => {
        const slot = command.pipeline.bindings?.[index];
        const isWritten = slot?.space === 'texture' && slot.access !== 'read';
        return bound.kind === 'texture' ? [{ texture: bound.texture, isWritten }] : [];
      })
    : command.tag === 'WriteTexture' || command.tag === 'FreeTexture'
      ? [{ texture: command.texture, isWritten: true }]
      : [];

const isReplayed = ({ tag }: GpuF): boolean => /^(Dispatch|(New|Free|Write|Copy|Clear)Buffer)$/.test(tag);

export class Tape {
  private readonly undos: (() => GpuBlock<unknown>)[] = [];
  private readonly holdings = new Map<BufferHandle, Set<Holding>>();
  /** Buffers that nothing but the tape still wants. */
  private readonly orphans = new Set<BufferHandle>();
  private segment: Segment | undefined;

  constructor(
    private readonly pool: Pool,
    /** Textures that the backward pass will read. They cannot be copied, so they must not change. */
    readonly textures = new Set<object>(),
  ) {}

  keep(range: BufferRange): Kept {
    const kept = new Kept(range);
    this.note({ tag: 'keep', kept, range });
    return kept;
  }

  /** The steps run in the backward pass, before those that were given earlier. */
  onReverse(undo: () => GpuBlock<unknown>): void {
    this.note({ tag: 'undo', undo });
  }

  note(entry: Exclude<Entry, { tag: 'command' }>): void {
    if (entry.tag === 'checkpoint') return this.nest(entry);
    if (this.segment === undefined)
      return entry.tag === 'undo' ? void this.undos.push(entry.undo) : this.hold(entry.kept, entry.range);
    if (entry.tag === 'keep') this.touch(this.segment, entry.range.buffer);
    this.segment.entries.push(entry);
  }

  /** Runs one of the program's commands, once what it would destroy is safe. It must own its bytes. */
  *perform(command: GpuF): GpuBlock<unknown> {
    const { segment } = this;
    for (const { texture, isWritten } of texturesIn(command)) {
      if (segment !== undefined) this.textures.add(texture);
      if (isWritten && this.textures.has(texture))
        throw gpuError(
          'unsupported',
          'A texture that the backward pass needs cannot be changed or freed before it, or written in a checkpoint. Use a buffer.',
        );
    }
    for (const { range, isWritten } of usesOf(command)) {
      // The executor then reports the use of a freed buffer, as it would have.
      if (this.orphans.delete(range.buffer)) yield* this.dispose(range.buffer);
      if (segment !== undefined) this.touch(segment, range.buffer);
      if (isWritten) segment?.written.add(range.buffer);
      if (isWritten) yield* this.rescue(range);
    }
    const isHeld = command.tag === 'FreeBuffer' && this.isHeld(command.buffer) && !this.orphans.has(command.buffer);
    if (isHeld) this.orphans.add(command.buffer);
    const answer = isHeld
      ? undefined
      : yield* command.tag === 'FreeBuffer' ? this.dispose(command.buffer) : Gpu.command<GpuF['tag']>(command);
    const made = command.tag === 'NewBuffer' ? (answer as BufferHandle) : undefined;
    if (made !== undefined) this.adopt(made);
    else if (isReplayed(command)) segment?.entries.push({ tag: 'command', command });
    return answer;
  }

  /** The backward pass. */
  *reverse(): GpuBlock<void> {
    for (let undo = this.undos.pop(); undo !== undefined; undo = this.undos.pop()) yield* undo();
  }

  /** Frees what a failure left behind. */
  *close(): GpuBlock<void> {
    for (const buffer of this.orphans) yield* this.dispose(buffer);
    this.orphans.clear();
  }

  private adopt(made: BufferHandle): void {
    const command = { tag: 'NewBuffer', device: this.pool.device.handle, size: made.size } as const;
    this.segment?.starts.set(made, undefined);
    this.segment?.entries.push({ tag: 'command', command, made });
  }

  private isHeld(buffer: BufferHandle): boolean {
    return (this.holdings.get(buffer)?.size ?? 0) > 0;
  }

  private *dispose(buffer: BufferHandle): GpuBlock<void> {
    if (!this.pool.giveBack(buffer)) yield* Gpu.command({ tag: 'FreeBuffer', buffer });
  }

  private hold(kept: Kept, range: BufferRange): void {
    const all = this.holdings.get(range.buffer) ?? new Set();
    const same = [...all].find(({ now }) => now.offset === range.offset && now.size === range.size);
    const holding = same ?? { now: range, users: 0 };
    holding.users++;
    kept.holding = holding;
    this.holdings.set(range.buffer, all.add(holding));
    this.undos.push(() => this.release(holding));
  }

  private *release(holding: Holding): GpuBlock<void> {
    const { buffer } = holding.now;
    if (--holding.users > 0) return;
    this.holdings.get(buffer)?.delete(holding);
    if (!this.isHeld(buffer) && this.orphans.delete(buffer)) yield* this.dispose(buffer);
  }

  /** Moves the contents that a write would destroy. A copy starts as far from a multiple of 256 bytes, so its parts can still be bound. */
  *rescue(written: BufferRange): GpuBlock<void> {
    const all = this.holdings.get(written.buffer) ?? new Set();
    for (const holding of [...all].filter(({ now }) => overlap(now, written))) {
      const { now } = holding;
      const lead = now.offset % 256;
      const { range: to } = yield* this.pool.take(lead + now.size, 'anything');
      yield* copy({ ...wholeOf(now.buffer), offset: now.offset - lead, size: to.size }, to);
      all.delete(holding);
      holding.now = { ...now, buffer: to.buffer, offset: lead };
      this.holdings.set(to.buffer, new Set([holding]));
      this.orphans.add(to.buffer);
    }
  }

  private touch({ starts }: Segment, buffer: BufferHandle): void {
    if (starts.has(buffer)) return;
    const start = new Kept(wholeOf(buffer));
    starts.set(buffer, start);
    this.hold(start, start.range);
  }

  private nest(entry: Entry & { readonly step: 1 | -1 }): void {
    const segment: Segment = (this.segment ??= { depth: 0, entries: [], starts: new Map(), written: new Set() });
    const isInner = Math.min(segment.depth, (segment.depth += entry.step)) > 0;
    if (isInner) segment.entries.push(entry);
    if (segment.depth > 0) return;
    this.segment = undefined;
    this.undos.push(() => this.replay(segment));
  }

  private *replay({ entries, starts, written }: Segment): GpuBlock<void> {
    const { pool } = this;
    const tape = new Tape(pool, this.textures);
    const [places, own] = [new Map<BufferHandle, BufferHandle>(), new Map<BufferHandle, BufferHandle>()];
    function* place(buffer: BufferHandle, contents: 'zeros' | 'anything'): GpuBlock<BufferRange> {
      const { range } = yield* pool.take(buffer.size, contents);
      for (const each of [places, own]) each.set(buffer, range.buffer);
      return range;
    }
    for (const [buffer, start] of starts) {
      const now = start?.locate(start.range);
      if (now !== undefined && written.has(buffer)) yield* copy(now, yield* place(buffer, 'anything'));
      else if (now !== undefined) places.set(buffer, now.buffer);
    }
    const moved = (range: BufferRange): BufferRange => ({ ...range, buffer: places.get(range.buffer) as BufferHandle });
    function* free(buffer: BufferHandle): GpuBlock<void> {
      const stand = own.get(buffer);
      own.delete(buffer);
      if (stand !== undefined) yield* tape.perform({ tag: 'FreeBuffer', buffer: stand });
    }
    for (const entry of entries)
      if (entry.tag !== 'command') tape.note(entry.tag === 'keep' ? { ...entry, range: moved(entry.range) } : entry);
      else if (entry.made !== undefined) tape.adopt((yield* place(entry.made, 'zeros')).buffer);
      else if (entry.command.tag === 'FreeBuffer') yield* free(entry.command.buffer);
      else yield* tape.perform(mapRanges(entry.command, moved));
    for (const buffer of [...own.keys()]) yield* free(buffer);
    yield* tape.reverse();
  }
}
