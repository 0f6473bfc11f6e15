/** Which bytes of a program's buffers are varied, and the shadow buffers that hold their derivatives. */
import {
  type BufferHandle,
  type BufferRange,
  type Command,
  type DeviceBuffer,
  Gpu,
  type GpuBlock,
  gpuError,
  type Type,
} from '../../../src/index.js';
import { filledSize, showType } from '../../ir/index.js';
import { floatLayoutOf, gradientType, hasFloats, scaleOf } from '../floats.js';
import { outputsOf } from '../kernels.js';
import type { DerivativeRanges } from '../run/commands.js';
import { fill, rangesIn } from '../run/ranges.js';
import { nameOf, type Pool, RangeSet, wholeOf, type Words } from './memory.js';

export const bitsFault = (user: string, name: string, type: Type): Error =>
  gpuError(
    'unsupported',
    `"${user}" takes floats that need a gradient as "${name}", which is ${showType(type)}, and bits have no derivative. Give them as floats, or detach them.`,
  );

/** A range is varied if what it holds may depend on a buffer that is differentiated by. */
export class Activity {
  readonly varied = new RangeSet();
  /** For each buffer that was ever varied, how many bytes of shadow it has for each of its own. */
  readonly scales = new Map<BufferHandle, number>();
  /** A type that it was varied as. Any other must read the same floats in it. */
  readonly types = new Map<BufferHandle, Type>();

  constructor(private readonly onFirst: (buffer: BufferHandle) => void = () => undefined) {}

  vary(range: BufferRange, type: Type): void {
    const known = this.types.get(range.buffer);
    if (known === undefined) this.onFirst(range.buffer);
    else if (known !== type && floatLayoutOf(known) !== floatLayoutOf(type))
      throw gpuError(
        'unsupported',
        `There is no gradient for ${nameOf(range.buffer)}, which is used both as ${floatLayoutOf(known)} and as ${floatLayoutOf(type)}. Convert its floats into another buffer.`,
      );
    this.types.set(range.buffer, type);
    this.scales.set(range.buffer, scaleOf(type));
    this.varied.add(range);
  }

  /** The ranges of a dispatch's varied bindings and of those that it makes varied, by name. */
  *at({ pipeline: { source, bindings: slots = [] }, bindings }: Command<'Dispatch'>): GpuBlock<DerivativeRanges> {
    const varied = bindings.flatMap((bound, index) => {
      if (!rangesIn(bound).some((range) => this.varied.meets(range))) return [];
      const slot = slots[index];
      if (slot !== undefined && 'type' in slot && !hasFloats(slot.type))
        throw bitsFault(source.name, slot.name, slot.type);
      return [slot?.name ?? ''];
    });
    const names = varied.length === 0 ? [] : [...varied, ...(yield* Gpu.fromEither(outputsOf(source, varied)))];
    const named = slots.flatMap((slot, index) => {
      if (!names.includes(slot.name) || !('type' in slot)) return [];
      for (const range of rangesIn(bindings[index])) this.vary(range, slot.type);
      return [[slot.name, rangesIn(bindings[index])] as const];
    });
    return Object.fromEntries(named);
  }
}

/** A shadow is made when it is first wanted, and until a part of it has been handed out, that part is known to be zeros. */
export class Shadows {
  private readonly buffers = new Map<BufferHandle, Words>();
  private readonly used = new RangeSet();

  constructor(
    private readonly pool: Pool,
    private readonly scales: ReadonlyMap<BufferHandle, number>,
  ) {}

  /** Makes the caller's buffer the shadow of a whole one. */
  adopt(buffer: BufferHandle, shadow: Words): void {
    this.buffers.set(buffer, shadow);
    this.used.add(wholeOf(buffer));
  }

  isZero(range: BufferRange): boolean {
    return !this.used.meets(range);
  }

  *of(range: BufferRange): GpuBlock<Words> {
    const scale = this.scales.get(range.buffer) as number;
    const whole = this.buffers.get(range.buffer) ?? (yield* this.pool.take(scale * range.buffer.size, 'zeros'));
    this.buffers.set(range.buffer, whole);
    this.used.add(range);
    return whole.slice((scale * range.offset) / 4, Math.ceil((scale * (range.offset + filledSize(range))) / 4));
  }

  *typed({ range, type }: DeviceBuffer): GpuBlock<DeviceBuffer> {
    return (yield* this.of(range)).as(gradientType(type));
  }

  *named(primal: DerivativeRanges): GpuBlock<DerivativeRanges> {
    const named: [string, BufferRange[]][] = [];
    for (const [name, ranges] of Object.entries(primal)) {
      const own: BufferRange[] = [];
      for (const range of ranges) own.push((yield* this.of(range)).range);
      named.push([name, own]);
    }
    return Object.fromEntries(named);
  }

  *clear(range: BufferRange): GpuBlock<void> {
    if (!this.isZero(range)) yield* fill(this.pool.device, (yield* this.of(range)).range, 0);
    this.used.remove(range);
  }

  drop(buffer: BufferHandle): void {
    const shadow = this.buffers.get(buffer);
    if (shadow !== undefined) this.pool.giveBack(shadow.range.buffer);
    this.buffers.delete(buffer);
    this.used.remove(wholeOf(buffer));
  }
}
