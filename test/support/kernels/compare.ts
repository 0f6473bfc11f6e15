/** What must hold of every random kernel. Each law throws with the first difference. */
import { kernel, laneId, localIndex, output, subgroupId, subgroupSize, u32 } from 'isokernel';
import { evaluateBounded, type BoundedResult } from '../../../interpreters/cpu/bounded.js';
import type { Bound, DeviceHandle, Executor, GpuF } from '../../../src/gpu/command.js';
import { remembered } from '../../../src/ir/cached.js';
import { check } from '../../../src/ir/check/index.js';
import { withVariables } from '../../../src/ir/traversal/carried.js';
import { kernelCodec } from '../../../src/ir/json/codec.js';
import { showFinding } from '../../../src/ir/finding.js';
import { hashKernel } from '../../../src/ir/json/hash.js';
import { bindingsOf, invocationsOf, type Kernel } from '../../../src/ir/kernel.js';
import type { Id } from '../../../src/ir/statement.js';
import { placesOf } from '../../../src/ir/traversal/places.js';
import { operandsOf } from '../../../src/ir/traversal/walk.js';
import { dropDeadCode } from '../../../src/passes/dead-code.js';
import { fold } from '../../../src/passes/fold.js';
import { hoist } from '../../../src/passes/hoist.js';
import { optimise } from '../../../src/passes/optimise.js';
import { rangesOf } from '../../../src/passes/ranges.js';
import { rewrite } from '../../../src/passes/rewrite.js';
import { sharing } from '../../../src/passes/share.js';
import { runtimeLength } from '../../../src/types/layout.js';
import { readScalar } from '../../../src/types/pack.js';
import { array } from '../../../src/types/type.js';
import type { Case } from './index.js';
import { isStray } from './stray.js';
import { eachScalar } from './writer.js';

/** The evaluator's result, once the checker and the evaluator have found no fault. */
export function expected(each: Case, subgroupSize = 8): BoundedResult {
  // A pass may prove that the only store to an output is never reached.
  const refusals = check(each.kernel).filter(({ message }) => !message.startsWith('No statement writes'));
  const result = refusals.length > 0 ? undefined : evaluateBounded({ ...each, subgroupSize });
  // A finite float may be compared with itself, which is a warning.
  // Once lowered, a vector that is partly out of bounds may land on its first elements, from several invocations.
  const findings = (result?.findings ?? refusals).filter(
    ({ kind, buffer }) => kind !== 'fast-math' && (!isStray(buffer) || (kind !== 'out-of-bounds' && kind !== 'race')),
  );
  if (findings.length > 0) throw new Error(findings.map(showFinding).join('\n'));
  return result!;
}

/** Throws unless the bytes of each output are as expected. Answers how many scalars the bounds left undecided. */
export function compare(
  kernel: Kernel,
  { outputs }: BoundedResult,
  actual: readonly Uint8Array[],
  { isExact = false, dropsStrayStores = false } = {},
) {
  let undecided = 0;
  for (const [i, { binding, name, bytes, radiusAt }] of outputs.entries()) {
    if (isStray(name) && !dropsStrayStores) continue;
    const slot = bindingsOf(kernel)[binding]!;
    const type = 'type' in slot ? slot.type : array('u32');
    const [wanted, got] = [bytes, actual[i]!].map((each) => new DataView(each.buffer, each.byteOffset, each.length));
    eachScalar(type, runtimeLength(type, bytes.length), (offset, scalar) => {
      const [a, b] = [readScalar(wanted!, offset, scalar), readScalar(got!, offset, scalar)];
      const radius = isExact ? 0 : radiusAt(offset);
      if (radius === Infinity) undecided++;
      else if (a !== b && !(radius > 0 && Math.abs(Number(a) - Number(b)) <= radius))
        throw new Error(`${name} at byte ${offset}: expected ${scalar} ${a} within ${radius}, got ${b}`);
    });
  }
  return undecided;
}

export function throughJson(kernel: Kernel): Kernel {
  const decoded = kernelCodec.decode(JSON.parse(JSON.stringify(kernelCodec.encode(kernel))));
  if (decoded._tag === 'Left')
    throw new Error(decoded.left[0]!.message ?? decoded.left[0]!.context.map(({ key }) => key).join('.'));
  if (hashKernel(decoded.right) !== hashKernel(kernel)) throw new Error('the hash changed');
  return decoded.right;
}

/** The kernel with an assertion of all that range analysis claims, at each use of a value. */
export function assertingRanges(kernel: Kernel, subgroupSize = 8): Kernel {
  const ranges = rangesOf(kernel, subgroupSize);
  // A value that was loaded out of bounds may not reach an assertion, and nothing is claimed of a load.
  return rewrite(kernel, (statement, emit) => {
    const claim = (id: Id, message: string, condition: Id) =>
      emit.effect({ kind: 'assert', condition, message: `value ${id} is ${message}` });
    for (const id of statement.kind === 'loop' ? [] : operandsOf(statement)) {
      const range = ranges.of(id, statement);
      if (range === undefined || emit.constantOf(id) !== undefined) continue;
      const { min, max, multiple, below = [] } = range;
      const type = emit.typeOf(id) === 'i32' ? 'i32' : 'u32';
      const value = emit.convert(type, id);
      if (max - min < 2 ** 32 - 1)
        claim(
          id,
          `from ${min} to ${max}`,
          emit.apply('eq', value, emit.apply('clamp', value, emit.constant(type, min), emit.constant(type, max))),
        );
      if (multiple > 1)
        claim(
          id,
          `a multiple of ${multiple}`,
          emit.apply('eq', emit.apply('rem', emit.convert('u32', id), emit.u32(multiple)), emit.u32(0)),
        );
      for (const bound of below) claim(id, `below value ${bound}`, emit.apply('lt', id, bound));
    }
    for (const { root, path } of placesOf(statement))
      for (const [depth, step] of path.entries()) {
        const outer = { root, path: path.slice(0, depth) };
        if ('index' in step && ranges.isWithin(step.index, outer, statement))
          claim(step.index, 'in bounds', emit.apply('lt', step.index, emit.length(outer)));
      }
    return undefined;
  });
}

const onVariables = (pass: (kernel: Kernel) => Kernel) => (kernel: Kernel) => pass(withVariables(kernel));

/** `sharing` takes carried values as they are, which tries `rewrite` on them. */
export const transformations = {
  fold: onVariables(fold),
  share: (kernel: Kernel) => {
    const { rule, around } = sharing(kernel);
    return rewrite(kernel, rule, { around });
  },
  hoist: onVariables(hoist),
  dropDeadCode: onVariables(dropDeadCode),
  optimise,
  throughJson,
  assertingRanges: onVariables(assertingRanges),
};

/** Each pass, a trip through JSON, and asserting the ranges leave the evaluator's result exactly as it was. */
export function keepsResult(each: Case, before = expected(each)) {
  for (const [name, transform] of Object.entries(transformations))
    try {
      const after = expected({ ...each, kernel: transform(each.kernel) });
      compare(
        each.kernel,
        before,
        after.outputs.map(({ bytes }) => bytes),
        { isExact: true, dropsStrayStores: true },
      );
    } catch (cause) {
      throw new Error(`after ${name}: ${(cause as Error).message}`, { cause });
    }
}

export async function openDevice({ name, execute }: Executor) {
  const ask = async (command: GpuF) => {
    const answer = await execute(command);
    if (answer._tag === 'Left') throw answer.left;
    return answer.right as never;
  };
  const device: DeviceHandle = await ask({ tag: 'Open', ordinal: 0 });

  /** The bytes of each writable binding after the dispatch. */
  async function run({ kernel, workgroups, bindings: resources }: Case, source: unknown = kernel) {
    const releases: GpuF[] = [];
    const reads: GpuF[] = [];
    const guards: GpuF[] = [];
    async function bind(resource, isWritten: boolean, guard: number): Promise<Bound> {
      if ('filter' in resource) return { kind: 'sampler', sampler: resource };
      const { bytes, ...description } = resource;
      if ('format' in resource) {
        const texture = await ask({ tag: 'NewTexture', device, ...description });
        releases.push({ tag: 'FreeTexture', texture });
        await ask({ tag: 'WriteTexture', texture, bytes });
        if (isWritten) reads.push({ tag: 'ReadTexture', texture });
        return { kind: 'texture', texture };
      }
      const buffer = await ask({ tag: 'NewBuffer', device, size: bytes.length + 2 * guard });
      releases.push({ tag: 'FreeBuffer', buffer });
      await ask({ tag: 'WriteBuffer', buffer, offset: guard, bytes });
      if (isWritten) reads.push({ tag: 'ReadBuffer', buffer, offset: guard, size: bytes.length });
      if (guard > 0)
        for (const offset of [0, guard + bytes.length]) guards.push({ tag: 'ReadBuffer', buffer, offset, size: guard });
      return { kind: 'range', buffer, offset: guard, size: bytes.length };
    }
    try {
      const bindings = [];
      for (const [i, slot] of bindingsOf(kernel).entries()) {
        const ranges = [];
        for (const resource of [resources[i]].flat())
          ranges.push(await bind(resource, 'access' in slot && slot.access !== 'read', isStray(slot.name) ? 256 : 0));
        bindings.push('count' in slot ? { kind: 'ranges', ranges } : ranges[0]);
      }
      const pipeline = await ask({ tag: 'Load', device, source: source as Kernel });
      await ask({ tag: 'Dispatch', pipeline, bindings, workgroups });
      const all = (await Promise.all([...reads, ...guards].map(ask))) as Uint8Array[];
      if (all.slice(reads.length).some((bytes) => bytes.some((byte) => byte !== 0)))
        throw new Error('a store out of bounds left its binding');
      return all.slice(0, reads.length);
    } finally {
      for (const release of releases) await execute(release);
    }
  }

  const lanes = device.abilities.subgroupSize?.min;
  const inOrder = new Map<string, Promise<boolean>>();
  /** WebGPU promises no order of lanes, so the device is asked for its own in each shape. */
  async function dealsInOrder(workgroup: Kernel['workgroup']) {
    const bindings = { lanes: output(array(u32)) };
    const probe = kernel({ workgroup, bindings }, ({ lanes }) =>
      lanes.at(localIndex).store(subgroupId.mul(subgroupSize).add(laneId)),
    );
    const bytes = new Uint8Array(4 * invocationsOf(probe));
    const [lanes] = await run({ kernel: probe, workgroups: [1, 1, 1], bindings: [{ bytes }], usesSubgroups: true });
    return new Uint32Array(lanes!.slice().buffer).every((lane, index) => lane === index);
  }

  return {
    device,
    run,
    close: () => ask({ tag: 'Close', device }),
    /** Whether the evaluator can know how this device makes the kernel's subgroups. */
    async suits({ usesSubgroups, kernel: { workgroup } }: Case) {
      if (!usesSubgroups) return true;
      if (lanes !== device.abilities.subgroupSize?.max || !(lanes! <= 32)) return false;
      return remembered(inOrder, workgroup.join(), () => dealsInOrder(workgroup));
    },
    /** Throws unless the device agrees with the evaluator. Answers whether the bounds decided every scalar. */
    async agrees(each: Case) {
      const wanted = expected(each, lanes);
      return compare(each.kernel, wanted, await run(each), { dropsStrayStores: name === 'cuda' }) === 0;
    },
  };
}
