/** Holds a random kernel to the fourth law, once it has been given floats worth differentiating. */
import { array, bindingsOf, type Executor, family, type Kernel } from 'isokernel';
import { hasFloats } from 'isokernel/grad';
import { type Id, placeAt, rewrite } from 'isokernel/ir';
import { sameBytes } from '../../../laws/compare/leaves.js';
import { sourcesIn } from '../../../laws/gradient/modes.js';
import { runGradientTrial } from '../../../laws/gradient/trial.js';
import { Rig } from '../../../laws/run/rig.js';
import { failureOf } from '../../../laws/trial.js';
import type { Case } from './index.js';
import { isStray } from './stray.js';

/**
 * Each float that the kernel observes also goes into a recurrence that it stores, and no `floor` cuts the chains. What has
 * no derivative is stopped, and textures and stray stores go.
 */
function differentiable({ kernel, workgroups }: Case): Kernel {
  const isDropped = (id: Id | undefined) =>
    kernel.globals.some(
      (global) => global.id === id && 'name' in global && (!('type' in global) || isStray(global.name)),
    );
  let [seen, observed] = [0, 0];
  const changed = rewrite(kernel, (statement, emit) => {
    const stop = (value: Id) =>
      emit.call(
        emit.function('stop_gradient', [emit.typeOf(value)], (same) => same),
        value,
      );
    if (isDropped('texture' in statement ? statement.texture : 'place' in statement ? statement.place.root : undefined))
      return 'type' in statement ? emit.construct(statement.type!) : null;
    const isBits = statement.kind === 'apply' && /^(bitcast|pack)/.test(statement.op);
    const isUnordered = statement.kind === 'atomic' && (statement.op === 'store' || statement.op === 'exchange');
    if (isBits || isUnordered) {
      // What an atomic stores is an output, where differences would see through a stop.
      const fixed = (value: Id) => (emit.typeOf(value) === 'f32' ? emit.constant('f32', 1) : value);
      emit.keep({ ...statement, args: statement.args.map(isBits ? stop : fixed) });
      return null;
    }
    if (statement.kind === 'apply' && statement.op === 'floor') return statement.args[0];
    if (
      statement.kind === 'apply' &&
      statement.op === 'convert' &&
      statement.type === 'i32' &&
      emit.typeOf(statement.args[0]!) === 'f32'
    ) {
      seen ||= emit.global({ space: 'private', type: 'f32', label: 'seen' });
      const before = emit.load(placeAt(seen));
      const turned = emit.apply(
        'div',
        before,
        emit.apply('sqrt', emit.apply('fma', before, before, emit.constant('f32', 1))),
      );
      emit.store(placeAt(seen), emit.apply('fma', statement.args[0]!, emit.constant('f32', 1 / 32), turned));
    }
    const target =
      statement.kind === 'store' ? kernel.globals.find(({ id }) => id === statement.place.root) : undefined;
    if (target !== undefined && 'name' in target && target.name === 'digests' && seen > 0) {
      observed ||= emit.global({
        space: 'storage',
        name: 'observed',
        group: 1,
        binding: 0,
        access: 'read-write',
        type: array('f32'),
      });
      const [group, size] = [emit.builtin('workgroupId'), emit.u32(kernel.workgroup.reduce((a, b) => a * b))];
      const index = emit.apply(
        'dot',
        group,
        emit.construct(
          'vec3<u32>',
          [1, workgroups[0], 0].map((each) => emit.u32(each)),
        ),
      );
      const own = placeAt(observed, emit.apply('add', emit.apply('mul', index, size), emit.builtin('localIndex')));
      emit.store(own, emit.apply('add', emit.load(own), emit.load(placeAt(seen))));
    }
    return undefined;
  });
  return { ...changed, globals: changed.globals.filter(({ id }) => !isDropped(id)) };
}

function familyOf(each: Case) {
  const kernel = differentiable(each);
  const total = [...kernel.workgroup, ...each.workgroups].reduce((a, b) => a * b);
  const slots = bindingsOf(kernel).map((slot) => {
    const given = each.bindings[bindingsOf(each.kernel).findIndex(({ name }) => name === slot.name)];
    const contents = [given ?? { bytes: new Uint8Array(4 * total) }].flat().map(({ bytes }) => bytes);
    return { slot, contents, names: contents.map((_, index) => `${slot.name} ${index}`) };
  });
  const described = slots.flatMap(({ slot, contents, names }) =>
    names.map((name, index) => [
      name,
      { [slot.access === 'read' ? 'input' : 'inout']: slot.type, values: contents[index] },
    ]),
  );
  return {
    inputs: Object.fromEntries(described.map(([name, { values }]) => [name, values])),
    family: family({
      name: 'random',
      buffers: () => Object.fromEntries(described),
      program: (device, buffers) =>
        device.dispatch(
          kernel,
          slots.map(({ slot, names }) =>
            slot.count === undefined ? buffers[names[0]] : names.map((name) => buffers[name]),
          ),
          { workgroups: each.workgroups },
        ),
    }),
    hasResults: slots.some(({ slot }) => slot.access !== 'read' && hasFloats(slot.type)),
  };
}

/** Throws if the law is broken, or if forward mode changes what the kernel computes. */
export async function holdsGradientLaw(
  each: Case,
  on: readonly Executor[] = [],
): Promise<'decided' | 'undecided' | 'refused'> {
  const { family, inputs, hasResults } = familyOf(each);
  const sources = sourcesIn(family.buffers({}));
  if (!hasResults) return 'undecided';
  const abilities = { limits: { storageBuffers: 64, workgroupMemory: 2 ** 18 } };
  return Rig.with(family, { on, abilities, subgroupSizes: [8] }, async (rig) => {
    const seed = each.kernel.body.length;
    const source = sources.includes('reals 0') && seed % 4 !== 0 ? 'reals 0' : sources[seed % sources.length]!;
    const variation = { source, sources, accumulates: seed % 2 === 0 };
    const scope = { subgroupSizes: [], gpus: rig.gpus };
    const { trial, tried, identity } = await runGradientTrial(
      rig,
      { shape: {}, tiling: {}, inputs, seed },
      variation,
      scope,
    );
    const failure = failureOf(trial)?.verdict.message;
    if (failure?.includes('depends on the order of invocations') === true) return 'refused';
    const plain = await rig.evaluate(tried, rig.evaluator.abilities);
    // Floats that are no longer tame may overflow in the kernel itself.
    if (plain.findings.some(({ warning }) => warning !== true)) return 'undecided';
    if (failure !== undefined) throw new Error(`${failureOf(trial)!.law} on ${failureOf(trial)!.backend}: ${failure}`);
    const forward = trial.evaluated[0]?.outcome.right.outputs ?? plain.outcome.right.outputs;
    const changed = ['digests 0', 'observed 0'].find(
      (name) => name in forward && !sameBytes(forward[name], plain.outcome.right.outputs[name]),
    );
    if (changed !== undefined) throw new Error(`forward mode changed ${changed}`);
    return identity[0]?.outcome === 'passed' ? 'decided' : 'undecided';
  });
}
