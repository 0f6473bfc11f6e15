/** Steps that can be recorded, as commands with their faults and their effect on the model. */
import type { Bound, Recordable } from '../../src/gpu/command.js';
import { fetchWorkgroups, mixInto } from './kernels.js';
import { broken, type Effect, type Model, pick, type Tag, type View, viewOf } from './model.js';
import type { WorkStep } from './steps.js';
import type { Bench } from './subject.js';

export interface Plan extends Effect {
  readonly command: Recordable;
  readonly faults: readonly Tag[];
}

type Planner<K extends WorkStep['do']> = (step: WorkStep & { do: K }, model: Model, bench: Bench) => Plan | undefined;

const onFirstDevice = (...views: View[]): Tag[] =>
  views.flatMap(({ memory, faults }) => [...faults, ...broken('wrong-device', memory.foreign)]);

const copy: Planner<'copy'> = (step, model) => {
  const room = viewOf(model, step.to)?.words.length ?? 0;
  const from = viewOf(model, { ...step.from, words: Math.min(step.from.words, room) });
  const to = from && viewOf(model, { ...step.to, words: from.words.length });
  if (from === undefined || to === undefined) return undefined;
  return {
    command: { tag: 'CopyBuffer', from: from.range, to: to.range },
    faults: [
      ...from.faults,
      ...to.faults,
      ...broken('wrong-device', from.memory.foreign !== to.memory.foreign),
      ...broken('out-of-range', from.range.size !== to.range.size),
      ...broken('aliasing', from.memory === to.memory),
    ],
    uses: [from.memory, to.memory],
    apply: () => to.words.set(from.words),
  };
};

const clear: Planner<'clear'> = (step, model) => {
  const view = viewOf(model, step.span);
  return (
    view && {
      command: { tag: 'ClearBuffer', range: view.range },
      faults: view.faults,
      uses: [view.memory],
      apply: () => view.words.fill(0),
    }
  );
};

const mix: Planner<'mix'> = ({ factor, fault, ...step }, model, bench) => {
  const [source, target] = [viewOf(model, step.source, 64), viewOf(model, step.target, 64)];
  if (source === undefined || target === undefined) return undefined;
  const grid = fault === 'huge-grid' ? ([1, bench.device.abilities.limits.workgroups[1] + 1, 1] as const) : step.grid;
  const inline: Bound = { kind: 'inline', bytes: new Uint8Array(Uint32Array.of(factor).buffer) };
  return {
    command: {
      tag: 'Dispatch',
      pipeline: bench.mix,
      bindings: [inline, source.range, target.range].slice(0, fault === 'missing-binding' ? 2 : 3),
      workgroups: grid ?? { kind: 'range', buffer: model.counts.handle, offset: 4, size: 12 },
    },
    faults: [
      ...onFirstDevice(source, target),
      ...broken('aliasing', source.memory === target.memory),
      ...broken('binding', fault === 'missing-binding'),
      ...broken('limit', fault === 'huge-grid'),
    ],
    uses: [source.memory, target.memory],
    apply: () => mixInto(target.words, source.words, factor, grid ?? [...model.counts.words.subarray(1)]),
  };
};

const fetch: Planner<'fetch'> = (step, model, bench) => {
  const [texture, target] = [pick(model.textures, step.texture), viewOf(model, step.target, 64)];
  if (texture === undefined || target === undefined) return undefined;
  return {
    command: {
      tag: 'Dispatch',
      pipeline: bench.fetch,
      bindings: [{ kind: 'texture', texture: texture.handle }, target.range],
      workgroups: [fetchWorkgroups(target.words.length), 1, 1],
    },
    faults: [...onFirstDevice(target), ...broken('released', texture.freed)],
    uses: [texture, target.memory],
    apply: () => target.words.set(texture.words.subarray(0, target.words.length)),
  };
};

const planners = { copy, clear, mix, fetch };

/** Undefined if the step names a kind of resource that has not been made. */
export const planOf = (step: WorkStep, model: Model, bench: Bench): Plan | undefined =>
  (planners[step.do] as Planner<WorkStep['do']>)(step, model, bench);

/** Overwrites a command's host bytes, which an executor must have copied by the time that it answers. */
export function spoil(command: Recordable): void {
  if (command.tag === 'Dispatch')
    for (const bound of command.bindings) if (bound.kind === 'inline') bound.bytes.fill(0xee);
}
