/** Brings the probes' copies to the host once they are submitted, and hands each dispatch to the sink. */
import { type Bound, type Capture, type Grid, reasons, type Sink } from './capture.js';
import { usage } from './objects.js';
import { nativeOf } from './override.js';
import type { Pass, Probe } from './probes.js';
import { catchingTick, tickUntil, unsettled } from './ticks.js';

/** A probe's copy on the device. */
export interface Store {
  readonly buffer: GPUBuffer;
  readonly used: number;
}

/** A dispatch whose probes are encoded. Its grid is absent if it is indirect. */
export interface Probed extends Omit<Capture, 'bindings' | 'grid'> {
  readonly grid: Grid | undefined;
  readonly bindings: readonly Bound<Store>[];
  readonly receipt: Store;
  readonly stores: readonly Store[];
}

interface Flight {
  readonly probed: Probed;
  readonly copies: ReadonlyMap<Store, GPUBuffer>;
}

/** In milliseconds. A device that takes longer is left to the event loop, so that the program's own timers can fire. */
const patience = { submit: 5000, end: 30_000 };

const nothing = (): void => undefined;
const bytesIn = ({ stores }: Probed): number => stores.reduce((sum, { buffer }) => sum + buffer.size, 0);
const isSame = (a: Uint8Array, b: Uint8Array): boolean => {
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at]) return false;
  return true;
};

/** Those that have dispatches in flight. */
const busy = new Set<Readback>();

/** For when the process is about to end. */
export const landAll = (): void => busy.forEach((readback) => readback.land(patience.end));

/** Resolves once all that has been submitted is in its sink. */
export async function allLanded(): Promise<void> {
  await Promise.all([...busy].flatMap(({ flights }) => [...flights.values()]));
}

export class Readback {
  /** The bytes of stores that are encoded and not yet read. */
  backlog = 0;
  readonly flights = new Map<Flight, Promise<void>>();
  private readonly native;
  /** An encoder may be dropped without being submitted. */
  private readonly dropped = new FinalizationRegistry<number>((bytes) => (this.backlog -= bytes));

  constructor(
    device: GPUDevice,
    private readonly sink: Sink,
    public tick: (() => void) | undefined,
  ) {
    this.native = {
      push: nativeOf(device, 'pushErrorScope'),
      pop: nativeOf(device, 'popErrorScope'),
      buffer: nativeOf(device, 'createBuffer'),
      encoder: nativeOf(device, 'createCommandEncoder'),
      submit: nativeOf(device.queue, 'submit'),
    };
  }

  /** Makes calls of our own, whose errors must reach neither the program's scopes nor its handler. */
  unseen<A>(call: () => A): A {
    const filters = ['validation', 'out-of-memory', 'internal'] as const;
    const scoped = (): A => {
      for (const filter of filters) this.native.push(filter);
      try {
        return call();
      } finally {
        filters.forEach(() => void this.native.pop().catch(nothing));
      }
    };
    return catchingTick(scoped, (tick) => (this.tick = tick));
  }

  store(pass: Pass, { size, used, encode }: Probe): Store {
    const buffer = this.native.buffer({ size, usage: usage.storage | usage.copySource });
    encode(pass, buffer);
    return { buffer, used };
  }

  hold(probed: Probed): void {
    this.backlog += bytesIn(probed);
    this.dropped.register(probed, bytesIn(probed), probed);
  }

  /** Follows the program's own submit. */
  send(dispatches: readonly Probed[]): void {
    for (const { shader } of dispatches) this.sink.count(shader.name, reasons.pending, 1);
    this.unseen(() => {
      const encoder = this.native.encoder();
      const copyOf = (store: Store): [Store, GPUBuffer] => {
        const copy = this.native.buffer({ size: store.buffer.size, usage: usage.mapRead | usage.copyTarget });
        encoder.copyBufferToBuffer(store.buffer, 0, copy, 0, copy.size);
        return [store, copy];
      };
      const flights = dispatches.map((probed) => ({ probed, copies: new Map(probed.stores.map(copyOf)) }));
      this.native.submit([encoder.finish()]);
      for (const flight of flights) {
        for (const { buffer } of flight.probed.stores) buffer.destroy();
        const maps = Array.from(flight.copies.values(), (copy) => copy.mapAsync(usage.mapRead));
        this.flights.set(
          flight,
          Promise.allSettled(maps).then(() => this.finish(flight)),
        );
      }
    });
    busy.add(this);
    if (unsettled.all === 0) this.land(patience.submit);
  }

  /** Before the device is destroyed. A map of the program's that is pending must still be aborted by that. */
  landBeforeDestroy(): void {
    if (unsettled.maps === 0) this.land(patience.end);
  }

  land(milliseconds: number): void {
    if (this.tick === undefined || this.flights.size === 0) return;
    const isSettled = ({ copies }: Flight): boolean =>
      [...copies.values()].every(({ mapState }) => mapState !== 'pending');
    const flights = [...this.flights.keys()];
    tickUntil(this.tick, () => flights.every(isSettled), milliseconds);
    for (const flight of flights) if (isSettled(flight)) this.finish(flight);
  }

  private finish(flight: Flight): void {
    if (!this.flights.delete(flight)) return;
    if (this.flights.size === 0) busy.delete(this);
    const { probed, copies } = flight;
    const outcome = [...copies.values()].every(({ mapState }) => mapState === 'mapped')
      ? captureOf(flight)
      : reasons.lost;
    for (const copy of copies.values()) copy.destroy();
    this.backlog -= bytesIn(probed);
    this.dropped.unregister(probed);
    if (typeof outcome === 'string') this.sink.count(probed.shader.name, outcome, 1);
    else this.sink.take(outcome);
    this.sink.count(probed.shader.name, reasons.pending, -1);
  }
}

function captureOf({ probed: { receipt, stores: _, ...probed }, copies }: Flight): Capture | string {
  const read = (store: Store): Uint8Array =>
    new Uint8Array((copies.get(store) as GPUBuffer).getMappedRange(), 0, store.used).slice();
  const [ran, x = 0, y = 0, z = 0] = new Uint32Array(read(receipt).buffer);
  if (ran !== 1) return reasons.refused;
  const bindings = probed.bindings.map((bound): Bound => {
    if (!('before' in bound)) return bound;
    const [before, after] = [read(bound.before), bound.after && read(bound.after)];
    return { ...bound, before, after: after !== undefined && isSame(before, after) ? before : after };
  });
  return { ...probed, bindings, grid: probed.grid ?? [x, y, z] };
}
