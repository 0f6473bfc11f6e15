/** Follows a compute pass's state, and puts probes round the dispatches that are sampled. Render passes are left alone. */
import { remembered } from '../../src/ir/cached.js';
import { type Bound, type Grid, mostBytes, type Origin, reasons } from './capture.js';
import { callersOf } from './caller.js';
import { hashOf } from './hash.js';
import { type Entry, groups, parameters, type Pipeline, pipelines } from './objects.js';
import { bytesOf, nativeOf, observe, override, rereadable } from './override.js';
import type { Pass, Probe, Probes } from './probes.js';
import type { Account } from './ration.js';
import type { Probed, Readback, Store } from './readback.js';

/** What the passes of one device share. */
export interface Watch {
  readonly probes: Probes;
  readonly readback: Readback;
  /** Whether no dispatch is to be left out as a repeat. */
  readonly wantsAll: boolean;
  readonly accountOf: (shader: string) => Account;
  readonly subgroupSizes: Probed['subgroupSizes'];
}

/** An encoder's dispatches. They count only if it is submitted. */
export class Recording {
  readonly probed: Probed[] = [];
  /** By reason, and then by shader. */
  readonly passedOver = new Map<string, Map<string, number>>();

  passOver(shader: string, reason: string): void {
    const counts = remembered(this.passedOver, reason, () => new Map());
    counts.set(shader, (counts.get(shader) ?? 0) + 1);
  }
}

/** In bytes. A capture costs as much as copying `overhead`. Repeats leave room in the backlog for what is new. */
const bytes = { overhead: 2 ** 18, backlog: 2 ** 28, backlogOfRepeats: 2 ** 26 };

/** The bytes that may be captured for one shader, before its dispatches are sampled. */
export const captureAllowance = 2 ** 26;

interface SetGroup {
  readonly group: GPUBindGroup;
  readonly offsets: readonly number[];
}

type Placed = Entry & { readonly group: number };

/** The entries that a pipeline can see, at their dynamic offsets. A group that an earlier pipeline left behind has none. */
function entriesOf(pipeline: Pipeline, set: ReadonlyMap<number, SetGroup>): Placed[] {
  return [...set].flatMap(([index, { group, offsets }]) => {
    const { layout, entries = [] } = groups.get(group) ?? {};
    const isLeftOver = index >= (pipeline.groups?.length ?? Infinity) || (layout?.owner ?? pipeline) !== pipeline;
    if (isLeftOver || (layout === undefined && offsets.length > 0)) return [];
    return entries.map((entry) => {
      const shift = offsets[layout?.dynamic.indexOf(entry.binding) ?? -1] ?? 0;
      return { ...entry, group: index, range: entry.range && { ...entry.range, offset: entry.range.offset + shift } };
    });
  });
}

const variantOf = (entries: readonly Placed[]): string =>
  entries
    .map(({ range, view }) =>
      range
        ? `${range.offset} ${range.size} ${parameters.get(range.buffer) ?? ''}`
        : `${view?.shape.width} ${view?.shape.height}`,
    )
    .join();

function planOf(
  probes: Probes,
  { readOnly }: Pipeline,
  { group, binding, label, range, view, sampler }: Placed,
): Bound<Probe> {
  const slot = { group, binding, label };
  if (sampler !== undefined) return { ...slot, kind: 'sampler', descriptor: sampler };
  const probe = range
    ? probes.buffer(range)
    : view
      ? probes.texture(view)
      : 'it is an external texture, or was made before the device was wrapped';
  if (typeof probe === 'string') return { ...slot, kind: 'unread', reason: probe, shape: view?.shape };
  const contents = {
    before: probe,
    after: probe.isWritable && !readOnly.has(`${group} ${binding}`) ? probe : undefined,
  };
  return view ? { ...slot, kind: 'texture', shape: view.shape, ...contents } : { ...slot, kind: 'buffer', ...contents };
}

const sizeOf = (bound: Bound<Probe>): number => ('before' in bound ? bound.before.size + (bound.after?.size ?? 0) : 0);

class WatchedPass {
  pipeline: GPUComputePipeline | undefined = undefined;
  readonly set = new Map<number, SetGroup>();
  immediates = new Uint8Array();
  hasEnded = false;

  constructor(
    private readonly watch: Watch,
    private readonly recording: Recording,
    private readonly native: Pass,
  ) {}

  setImmediates(offset: number, data: Uint8Array): void {
    // A device has far less room, and refuses the rest.
    if (offset + data.length > 2 ** 16) return;
    const grown = new Uint8Array(Math.max(this.immediates.length, offset + data.length));
    grown.set(this.immediates);
    grown.set(data, offset);
    this.immediates = grown;
  }

  /** Encodes probes, and leaves the pass as the program had set it. */
  private probing<A>(encode: (store: (probe: Probe) => Store) => A): A {
    const { native, watch } = this;
    return watch.readback.unseen(() => {
      try {
        return encode((probe) => watch.readback.store(native, probe));
      } finally {
        const first = this.set.get(0);
        native.setPipeline(this.pipeline as GPUComputePipeline);
        native.setBindGroup(0, first?.group ?? null, first?.offsets ?? []);
      }
    });
  }

  /** How to capture a dispatch, or why it is not captured. */
  private plan(pipeline: Pipeline, grid: Grid | undefined): string | { ordinal: number; plans: Bound<Probe>[] } {
    const { accountOf, probes, readback } = this.watch;
    const [account, entries] = [accountOf(pipeline.shader.key), entriesOf(pipeline, this.set)];
    const ordinal = ++account.dispatches;
    const variant = `${grid?.join()} ${variantOf(entries)} ${hashOf(this.immediates)}`;
    if (!account.admits(ordinal, variant)) return reasons.repeat;
    const plans = entries.map((entry) => planOf(probes, pipeline, entry));
    const size = plans.reduce((sum, plan) => sum + sizeOf(plan), 0);
    if (size > mostBytes) return reasons.large;
    const isNew = this.watch.wantsAll || account.isNew(variant);
    if (readback.backlog > (isNew ? bytes.backlog : bytes.backlogOfRepeats))
      return isNew ? reasons.backlog : reasons.repeat;
    account.spend(variant, size + bytes.overhead);
    return { ordinal, plans };
  }

  dispatch(run: () => undefined, counts: Grid | readonly [GPUBuffer, number], originOf: () => Origin): undefined {
    const { watch, recording } = this;
    const pipeline = pipelines.get(this.pipeline as object);
    const [grid, indirect] = counts.length === 3 ? [counts, undefined] : [undefined, counts];
    const plan =
      this.hasEnded || this.pipeline === undefined
        ? reasons.refused
        : pipeline
          ? this.plan(pipeline, grid)
          : reasons.early;
    if (typeof plan === 'string' || pipeline === undefined) {
      run();
      return void recording.passOver(pipeline?.shader.name ?? this.pipeline?.label ?? '', plan as string);
    }
    const befores = this.probing((store) =>
      plan.plans.map((bound) => ('before' in bound ? store(bound.before) : undefined)),
    );
    run();
    const { bindings, receipt } = this.probing((store) => ({
      bindings: plan.plans.map((bound, i): Bound<Store> =>
        'before' in bound ? { ...bound, before: befores[i] as Store, after: bound.after && store(bound.after) } : bound,
      ),
      receipt: store(watch.probes.receipt(indirect)),
    }));
    const stores = [
      receipt,
      ...bindings.flatMap((bound) => ('before' in bound ? [bound.before, bound.after ?? []].flat() : [])),
    ];
    const { shader } = pipeline;
    const { subgroupSizes } = watch;
    const probed = {
      shader,
      ordinal: plan.ordinal,
      grid,
      bindings,
      receipt,
      stores,
      subgroupSizes,
      immediates: this.immediates,
      origin: originOf(),
    };
    watch.readback.hold(probed);
    recording.probed.push(probed);
    return undefined;
  }
}

/** `around` is the device and the encoder, whose labels go with a finding. */
export function watchPass(
  pass: GPUComputePassEncoder,
  watch: Watch,
  recording: Recording,
  around: Record<string, GPUObjectBase>,
): void {
  const native: Pass = {
    setPipeline: nativeOf(pass, 'setPipeline'),
    setBindGroup: nativeOf(pass, 'setBindGroup'),
    dispatchWorkgroups: nativeOf(pass, 'dispatchWorkgroups'),
    dispatchWorkgroupsIndirect: nativeOf(pass, 'dispatchWorkgroupsIndirect'),
  };
  const state = new WatchedPass(watch, recording, native);
  const originAbove = (callee: (...args: never[]) => unknown) => (): Origin => {
    const labels = Object.entries({ pipeline: state.pipeline, pass, ...around }).map(
      ([name, each]) => [name, each?.label ?? ''] as const,
    );
    return { ...callersOf(callee), labels: Object.fromEntries(labels.filter(([, label]) => label !== '')) };
  };
  observe(pass, 'setPipeline', (_, pipeline) => (state.pipeline = pipeline));
  observe(pass, 'end', () => (state.hasEnded = true));
  observe(pass, 'setImmediates', (_, offset, data, from, size) =>
    state.setImmediates(offset, bytesOf(data, from, size)),
  );
  override(pass, 'setBindGroup', (setBindGroup) => (...given) => {
    const args = given.map(rereadable) as typeof given;
    setBindGroup(...args);
    const [index, group, offsets, start, length] = args as Partial<typeof args>;
    const taken = start === undefined ? offsets : offsets?.subarray(start, start + Number(length));
    if (group === null || group === undefined) state.set.delete(Number(index));
    else state.set.set(Number(index), { group, offsets: Array.from(taken ?? [], Number) });
    return undefined;
  });
  override(
    pass,
    'dispatchWorkgroups',
    (dispatch) =>
      function dispatchWorkgroups(...args) {
        const [x, y = 1, z = 1] = args;
        const grid = [x, y, z].map((count) => Math.trunc(Number(count))) as unknown as Grid;
        return state.dispatch(() => dispatch(...args), grid, originAbove(dispatchWorkgroups));
      },
  );
  override(
    pass,
    'dispatchWorkgroupsIndirect',
    (dispatch) =>
      function dispatchWorkgroupsIndirect(...args) {
        return state.dispatch(() => dispatch(...args), [args[0], args[1]], originAbove(dispatchWorkgroupsIndirect));
      },
  );
}
