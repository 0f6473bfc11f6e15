/** Turns what a dispatch binds into bind groups, which are kept. Finding them again allocates nothing. */
import type { Bound, BufferRange, Eventually } from '../../src/gpu/command.js';
import { filledSize } from '../../src/gpu/executor/driver.js';
import { gpuError } from '../../src/gpu/error.js';
import { remembered } from '../../src/ir/cached.js';
import { isWgsl } from '../../src/ir/source.js';
import { roundUp } from '../../src/types/layout.js';
import type { Batch } from './batch.js';
import { checked } from './errors.js';
import type * as Handles from './on-demand/handles.js';
import type { Pipeline, Variant } from './pipeline.js';
import { GENERAL_USAGE, resource, type Buffer, type Texture } from './resources.js';

export type Argument = Bound<Buffer, Texture>;
type Single = Exclude<Argument, { readonly kind: 'ranges' }>;

/** When a pipeline has this many sets, it forgets them all. */
const MOST_SETS = 4096;

/** A buffer of ours that is bound in the place of something that WebGPU would not take. */
export interface StandIn {
  readonly buffer: GPUBuffer;
  /** The index of the argument whose inline bytes it takes, or the range that is copied to it. */
  readonly source: number | BufferRange<Buffer>;
  readonly copiesBack: boolean;
}

/** An inline uniform: the index of its argument, and where its offset in the arena goes. */
interface Inline {
  readonly argument: number;
  readonly offsets: number[];
  readonly slot: number;
}

/** All that a dispatch sets, for one pipeline and one choice of resources. */
export interface BindSet {
  readonly signature: readonly number[];
  readonly pipeline: GPUComputePipeline;
  readonly groups: readonly { readonly group: GPUBindGroup; readonly offsets: number[] | undefined }[];
  readonly inlines: readonly Inline[];
  readonly arenaBytes: number;
  readonly resources: readonly (Buffer | Texture)[];
  readonly standIns: readonly StandIn[];
  readonly foreign: boolean;
  /** The batch whose arena the offsets point into. */
  batch: number;
}

/** Makes and keeps the bind sets of one device. */
export class Binder {
  readonly #sets = new WeakMap<Pipeline, Map<number, BindSet>>();
  readonly #spares = new Map<string, GPUBuffer>();
  /** The numbers that tell the arguments at hand from all others. Reused, so only the first `length` count. */
  readonly #signature: number[] = [];
  #length = 0;
  #hash = 0;

  constructor(private readonly batch: Batch) {}

  /** Where kernels `print` and `assert`. */
  log(bytes: number): Buffer {
    return resource(this.#spare('log', bytes), bytes);
  }

  bind(pipeline: Pipeline, args: readonly Argument[]): Eventually<BindSet> {
    this.#length = this.#hash = 0;
    for (const argument of args) this.#sign(argument);
    const known = this.#sets.get(pipeline)?.get(this.#hash);
    let matches = known?.signature.length === this.#length;
    for (let i = 0; matches && i < this.#length; i++) matches = known?.signature[i] === this.#signature[i];
    return matches
      ? (known as BindSet)
      : this.#create(pipeline, args, this.#hash, this.#signature.slice(0, this.#length));
  }

  destroy(): void {
    for (const buffer of this.#spares.values()) buffer.destroy();
  }

  #note(value: number): void {
    this.#signature[this.#length++] = value;
    this.#hash = (Math.imul(this.#hash ^ (this.#hash >>> 15), 0x2c1b3c6d) + value) & 0x3fffffff;
  }

  #sign(argument: Argument): void {
    if (argument.kind === 'range') {
      this.#note(argument.buffer.id);
      this.#note(argument.offset);
      this.#note(filledSize(argument));
    } else if (argument.kind === 'ranges') for (const range of argument.ranges) this.#sign(range);
    else if (argument.kind === 'inline') this.#note(-argument.bytes.length);
    else if (argument.kind === 'texture') this.#note(argument.texture.id * 32 + (argument.level ?? 31));
    else for (const character of JSON.stringify(argument.sampler)) this.#note(character.charCodeAt(0));
  }

  #spare(key: string, size: number): GPUBuffer {
    return remembered(this.#spares, `${key} ${size}`, () =>
      this.batch.device.createBuffer({ size, usage: GENERAL_USAGE }),
    );
  }

  #create(pipeline: Pipeline, args: readonly Argument[], hash: number, signature: number[]): Eventually<BindSet> {
    const { device } = this.batch;
    const singles = args.flatMap((argument): readonly Single[] =>
      argument.kind === 'ranges' ? argument.ranges : [argument],
    );
    const logBytes = pipeline.log?.bytes;
    if (logBytes !== undefined) singles.push({ kind: 'range', buffer: this.log(logBytes), offset: 0, size: logBytes });
    const resources = singles.flatMap((each) =>
      each.kind === 'range' ? [each.buffer] : each.kind === 'texture' ? [each.texture] : ([] as (Buffer | Texture)[]),
    );
    const variant = pipeline.variantFor(
      singles.map((each) => (each.kind === 'range' ? filledSize(each) : 0)),
      pipeline.handles?.plainAmong(singles) ?? [],
    );
    const foreign = resources.some((each) => each.foreign);
    const build = (chosen: Variant): BindSet => ({
      ...this.#groupsOf(pipeline, chosen, singles, args),
      signature,
      pipeline: chosen.pipeline,
      resources,
      // Only a dispatch shows whether buffers suit text that could not be read.
      foreign: foreign || (isWgsl(pipeline.source) && pipeline.source.reading._tag === 'Left'),
      batch: 0,
    });
    const keep = (set: BindSet): BindSet => {
      const sets = this.#sets.get(pipeline) ?? new Map<number, BindSet>();
      if (sets.size >= MOST_SETS) sets.clear();
      this.#sets.set(pipeline, sets.set(hash, set));
      return set;
    };
    const isSure =
      !foreign && !isWgsl(pipeline.source) && singles.every(({ kind }) => kind === 'range' || kind === 'inline');
    if (isSure && !(variant instanceof Promise)) return keep(build(variant));
    return Promise.resolve(variant).then(async (chosen) => {
      const set = await checked(device, () => build(chosen));
      if (resources.some(({ freed }) => freed))
        throw gpuError('released', 'A buffer was freed while a dispatch was binding it.');
      return keep(set);
    });
  }

  #groupsOf(
    { leastSizes, handles }: Pipeline,
    { slots, layouts, dynamic, pipeline }: Variant,
    singles: readonly Single[],
    args: readonly Argument[],
  ): Pick<BindSet, 'groups' | 'inlines' | 'arenaBytes' | 'standIns'> {
    const { device, arena } = this.batch;
    const offsets = dynamic.map(({ length }) => (length === 0 ? undefined : Array<number>(length).fill(0)));
    const inlines: Inline[] = [];
    const standIns: StandIn[] = [];
    const owners = args.flatMap((argument, i) => (argument.kind === 'ranges' ? argument.ranges.map(() => i) : [i]));
    let arenaBytes = 0;
    const resourceAt = (single: Single, position: number): GPUBindingResource => {
      if (single.kind === 'texture' || single.kind === 'sampler')
        return (handles as typeof Handles).resourceOf(device, single, slots?.[position]);
      const [slot, least = 4] = [slots?.[position], leastSizes[position]];
      const standIn = (source: StandIn['source'] | undefined, size: number): GPUBufferBinding => {
        const buffer = this.#spare(String(position), size);
        if (source !== undefined)
          standIns.push({
            buffer,
            source,
            copiesBack: slot === undefined || ('access' in slot && slot.access !== 'read'),
          });
        return { buffer };
      };
      if (single.kind === 'range') {
        const { buffer, offset, size } = single;
        return size >= least
          ? { buffer: buffer.native, offset, size }
          : standIn(size === 0 ? undefined : single, least);
      }
      const [argument, size, group] = [
        owners[position] as number,
        Math.max(least, single.bytes.length),
        slot?.group ?? 0,
      ];
      const index = dynamic[group]?.indexOf(position) ?? -1;
      arenaBytes += roundUp(size, 256);
      if (index < 0) return standIn(argument, size);
      inlines.push({ argument, offsets: offsets[group] as number[], slot: index });
      return { buffer: arena, size };
    };
    const entries = singles.map((single, i) => ({
      binding: slots?.[i]?.binding ?? i,
      resource: resourceAt(single, i),
    }));
    const groups = (layouts ?? (singles.length === 0 ? [] : [pipeline.getBindGroupLayout(0)])).map((layout, group) => ({
      group: device.createBindGroup({ layout, entries: entries.filter((_, i) => (slots?.[i]?.group ?? 0) === group) }),
      offsets: offsets[group],
    }));
    return { groups, inlines, arenaBytes, standIns };
  }
}
