/**
 * The matrix-vector product, for one token a workgroup. Each invocation keeps the activations of one piece in registers
 * while the workgroup's rows stream past, and adds each row's dot product to a table in workgroup memory, which is
 * summed at the end. Several projections share a dispatch, each with a range of the workgroups.
 */
import {
  array,
  type ArrayType,
  barrier,
  f32,
  forRange,
  input,
  kernel,
  localIndex,
  make,
  memoised,
  type Ref,
  Shader,
  type ShaderBlock,
  struct,
  u32,
  uniform,
  unroll,
  when,
  workgroupId,
  workgroupMemory,
} from '../../../index.js';
import { each, type Index, plus, type Real, summed, zipWith } from '../../common/packet.js';
import { inverseRms, squares } from '../../model/norm.js';
import { rowsOf, rowsTogether } from '../hook.js';
import { finish, finishBindings, type PartPlan, sumsTogether } from '../plan.js';
import { quantReader } from './codebook.js';
import { accumulate, type Context, groupsOf, packetsOf, type RowsPlan, takesHalves, xWidth } from './row-sums.js';
import { tableOf } from '../tiling.js';

const sumOf = (memory: Ref<ArrayType<'f32'>>, first: Index, count: number, stride: number): Shader<Real> =>
  Shader.gen(function* () {
    return summed(yield* unroll(count, (i) => memory.at(plus(first, i * stride)).load()));
  });

export const byRowsKernel = memoised((plan: RowsPlan) => {
  const { invocations, parts, norm } = plan;
  const period = plan.ring?.period ?? 1;
  const sumLines = parts.map((part) => groupsOf(plan.rows, part) * sumsTogether(part));
  const normLine = Math.max(...sumLines);
  const isWrittenOnce = plan.isOnePass && sumLines.every((count) => count === normLine);
  const lines = normLine + (norm ? squares.length : 0);
  const { segments, pitch } = tableOf(invocations, lines);
  const heights = Object.fromEntries(parts.map((_, i) => [`m${i}`, u32]));
  const bindings = {
    sizes: uniform(struct({ k: u32, epsilon: f32, ...heights }, { label: 'Sizes' })),
    x: input(packetsOf(plan.input, xWidth(plan))),
    ...(norm && { gain: input(packetsOf(f32, xWidth(plan))) }),
    ...Object.fromEntries(parts.flatMap(({ matrices }) => matrices.map(({ id }) => [`w${id}`, input(array(u32))]))),
    ...finishBindings(parts),
  };

  const early = Object.keys(bindings).filter((name) => /^(w\d+|gain)$/.test(name));
  const hints = { early, ...(plan.ring && { minWorkgroups: plan.ring.resident }) };

  return kernel({ name: 'matvec', workgroup: [invocations], bindings, hints }, function* (handles) {
    const { k, epsilon } = handles.sizes;
    // The ring comes first, so that its rows start on cache lines.
    const ring =
      plan.ring && (yield* workgroupMemory(array(u32, plan.ring.words), { label: 'ring', uninitialized: true }));
    const table = yield* workgroupMemory(array(f32, lines * pitch), {
      label: 'partials',
      uninitialized: isWrittenOnce,
    });
    const totals = yield* workgroupMemory(array(f32, lines * segments), { label: 'totals', uninitialized: true });
    const types = [...new Set(parts.flatMap(({ matrices }) => matrices.map(({ weights }) => weights)))].filter(
      (weights) => !takesHalves(plan, weights),
    );
    const quantReaders = yield* each(types, (weights) => quantReader(weights, invocations, plan.lookup));
    const readers = new Map(zipWith(types, quantReaders, (weights, reader) => [weights, reader] as const));
    const add: Context['add'] = (line, value) => {
      const place = table.at(localIndex.add(typeof line === 'number' ? line * pitch : line.mul(pitch)));
      return isWrittenOnce ? place.store(value) : place.addAssign(value);
    };

    function* project(part: PartPlan, m: Index, workgroup: Index): ShaderBlock<void> {
      const [groups, count] = [groupsOf(plan.rows, part), m.div(period * rowsTogether(part.hook))];
      const [first, phase] = [workgroup.div(period).mul(groups), workgroup.rem(period)];
      for (const weights of new Set(part.matrices.map(({ weights }) => weights)))
        yield* accumulate({ plan, handles, k, phase, ring, readers, add, normLine }, part, weights, first, count);
      yield* barrier();
      yield* forRange({ from: localIndex, to: lines * segments, step: invocations }, function* (task) {
        const start = task.div(segments).mul(pitch).add(task.rem(segments));
        yield* totals.at(task).store(yield* sumOf(table, start, invocations / segments, segments));
      });
      yield* barrier();
      yield* forRange({ from: localIndex, to: count.sub(first).min(groups), step: invocations }, function* (group) {
        const linesFrom = (line: Index, length: number): Shader<Real[]> =>
          unroll(length, (i) => sumOf(totals, plus(line, i).mul(segments), segments, 1));
        const sums = yield* linesFrom(group.mul(sumsTogether(part)), sumsTogether(part));
        const [clamped, scaled] = yield* linesFrom(make(u32, normLine), lines - normLine);
        const normalise = norm ? inverseRms(clamped as Real, scaled as Real, k.to(f32), epsilon) : undefined;
        const at = { token: workgroupId.y, rows: rowsOf(part.hook, first.add(group).mul(period).add(phase)), m };
        const finished = sums.map((sum) => (normalise?.(sum) ?? sum) as Real);
        yield* finish(part, handles, finished, at);
      });
    }

    function* from(position: number, workgroup: Index): ShaderBlock<void> {
      const [part, m] = [parts[position] as PartPlan, handles.sizes.field(`m${position}` as 'k')];
      if (position === parts.length - 1) return yield* project(part, m, workgroup);
      const perPeriod = period * groupsOf(plan.rows, part) * rowsTogether(part.hook);
      const count = m
        .add(perPeriod - 1)
        .div(perPeriod)
        .mul(period);
      yield* when(
        workgroup.lt(count),
        () => project(part, m, workgroup),
        () => from(position + 1, workgroup.sub(count)),
      );
    }
    yield* from(0, workgroupId.x);
  });
});
