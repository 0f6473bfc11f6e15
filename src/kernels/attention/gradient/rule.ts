/** Attention's gradient rule: the backward pass's tiling and dispatches, and a plain kernel to derive forward mode from. */
import {
  type Abilities,
  accumulatorBytes,
  array,
  type ArrayType,
  atomic,
  type Device,
  type Exp,
  f32,
  type Float,
  fn,
  fold,
  forRange,
  globalId,
  type Gpu,
  type GpuBlock,
  input,
  kernel,
  type Kernel,
  make,
  memoised,
  output,
  tileBytes,
  tileMethod,
  u32,
  uniform,
  variable,
  when,
  withRule,
} from '../../../index.js';
import type { Floats } from '../../common/arguments.js';
import { narrowed } from '../../training/convert.js';
import { present } from '../arguments.js';
import type { AttentionBuffers } from '../attention.js';
import { columnsFor } from '../flash.js';
import {
  type Features,
  featuresOf,
  HIDDEN,
  hidesKeys,
  LEAST_TOTAL,
  logSumOf,
  NO_SCORE,
  optionalBindings,
  sequenceOf,
  type SharedHandles,
  sizesOf,
  sizesType,
  unlessInvalid,
  withMask,
} from '../masks.js';
import type { AttentionShape } from '../shape.js';
import { backwardKernel } from './backward.js';
import { repairKernel, strayAmong } from './repair.js';
import { type BackwardPlan, type BackwardTiling, statisticsType } from './walk.js';

/** The largest tiling whose tiles fit the device's workgroup memory. */
function tilingFor({ element, headSize }: AttentionShape, abilities: Abilities): BackwardTiling {
  const method = tileMethod(abilities, element);
  // prettier-ignore
  const listed = [[128, 64, 64, 128], [128, 64, 32, 64], [64, 32, 32, 64], [64, 32, 16, 32], [32, 16, 16, 32]] as const;
  const all = listed
    .slice(abilities.software ? -1 : method.kind === 'products' ? 0 : 1)
    .map(([invocations, rows, walked, most]) => {
      const width = Math.min(most, columnsFor(headSize));
      const stages = method.kind === 'products' && headSize <= most ? 2 : 1;
      return { method, invocations, rows, walked, width, stages };
    });
  const bytesOf = ({ invocations, rows, walked, width, stages }: BackwardTiling): number =>
    2 * tileBytes(method, { rows, columns: width }) +
    2 * tileBytes(method, { rows: walked, columns: width, stages }) +
    2 * tileBytes(method, { rows, columns: walked }) +
    accumulatorBytes(method, { rows, columns: Math.max(walked, width) }, invocations);
  return all.find((tiling) => bytesOf(tiling) <= abilities.limits.workgroupMemory) ?? (all.at(-1) as BackwardTiling);
}

/** An invocation takes one query of one head, and its keys one by one. */
const plainKernel = memoised((features: Features, element: Float, headSize: number): Kernel => {
  const factor = input(array(element));
  const bindings = {
    sizes: uniform(sizesType),
    q: factor,
    k: factor,
    v: factor,
    y: output(array(element)),
    ...optionalBindings(features),
  };
  return kernel({ name: 'attention_by_key', workgroup: [64], bindings }, ({ q, k, v, y, ...rest }) => {
    const handles: SharedHandles = rest;
    const [{ sizes, logSumExp }, row] = [handles, globalId.x];
    const heads = sizes.kvHeads.mul(sizes.group);
    const [head, query, batch] = [row.rem(heads), row.div(heads).rem(sizes.queries), row.div(heads).div(sizes.queries)];
    return when(batch.lt(sizes.batches), function* () {
      const sequence = yield* sequenceOf(features, handles, batch, head);
      const seen = { from: sequence.first(query), to: query.lt(sequence.queries).select(sequence.end(query), 0) };
      const tokenOf = (data: Exp<ArrayType<Float>>, key: Exp<'u32'>): Exp<ArrayType<Float>> =>
        data.offset(batch.mul(sizes.keys).add(key).mul(sizes.kvHeads).add(head.div(sizes.group)).mul(headSize));
      const [sums, total] = [yield* variable(array(f32, headSize)), yield* variable(f32)];
      const maximum = yield* variable(make(f32, NO_SCORE));
      yield* forRange(seen, (key) => {
        const added = sequence.mask?.data.at(query.mul(sizes.maskQuery).add(key)).to(f32) ?? make(f32, 0);
        return when(added.le(HIDDEN).not(), function* () {
          const dot = yield* fold(headSize, make(f32, 0), (sum, i) =>
            q.at(row.mul(headSize).add(i)).to(f32).fma(tokenOf(k, key).at(i).to(f32), sum),
          );
          const [score, before] = [withMask(dot, sizes.scale, added), yield* maximum.load()];
          const after = constant(before.max(score));
          const [factor, weight] = [before.sub(after).exp2(), score.sub(after).exp2()];
          yield* maximum.store(after);
          yield* total.update((old) => old.fma(factor, weight));
          yield* forRange(headSize, (i) =>
            sums.at(i).update((old) => old.fma(factor, tokenOf(v, key).at(i).to(f32).mul(weight))),
          );
        });
      });
      const weight = yield* total.load();
      yield* forRange(headSize, function* (i) {
        const mean = (yield* sums.at(i).load()).div(weight.max(LEAST_TOTAL));
        yield* y.at(row.mul(headSize).add(i)).store(unlessInvalid(sequence, mean).to(element));
      });
      if (logSumExp !== undefined) yield* logSumExp.at(row).store(logSumOf(yield* maximum.load(), weight));
    });
  });
});

/** Differentiation knows this name. Any shift gives the same softmax, so the running maximum needs no derivative. */
const constant = /* @__PURE__ */ fn({ parameters: [f32], result: f32, label: 'stop_gradient' }, (value) => value);

/** Attention's `program`, with its rule. */
export function withAttentionRule(
  device: Device,
  buffers: AttentionBuffers,
  shape: AttentionShape,
  scale: number | undefined,
  program: () => GpuBlock<unknown>,
): Gpu<void> {
  return withRule(program, () => {
    const { q, k, v, y, keyLengths, queryLengths, mask, logSumExp } = buffers;
    const { batches, queries, keys, kvHeads, group, headSize, element } = shape;
    const [rows, sizes, features] = [batches * queries * kvHeads * group, sizesOf(shape, scale), featuresOf(shape)];
    const inputs = { q, k, v, keyLengths, queryLengths, mask };
    return {
      name: 'attention',
      inputs,
      outputs: { y: y.slice(0, rows * headSize), logSumExp: logSumExp?.slice(0, rows) },
      needs: Object.values(inputs),
      derivable: () =>
        device.dispatch(
          plainKernel(features, element, headSize),
          { sizes, ...present(buffers) },
          { invocations: headSize === 0 ? 0 : rows },
        ),
      *reverse(d) {
        if (keys === 0) return;
        const { values: dy, exponent: dyExponent } = yield* narrowed(device, d.y, rows * headSize, element);
        const statistics = yield* device.zeros(statisticsType, rows);
        const largest = dyExponent && (yield* device.zeros(atomic(u32)));
        const tiling = tilingFor(shape, device.abilities);
        const parts = Math.ceil(columnsFor(headSize) / tiling.width);
        function* run(pass: BackwardPlan['pass'], own: object): GpuBlock<void> {
          const learnsMask = pass === 'queries' && d.mask !== undefined;
          const plan = { ...features, ...tiling, pass, headSize, learnsMask };
          const [tokens, heads] = pass === 'keys' ? [keys, kvHeads] : [queries, kvHeads * group];
          const workgroups = [Math.ceil(tokens / tiling.rows) * (pass === 'rows' ? 1 : parts), heads, batches] as const;
          const [other, factors] = pass === 'keys' ? ['queries' as const, [q, d.y]] : ['keys' as const, [k]];
          const stray =
            pass !== 'rows' && hidesKeys(features)
              ? yield* strayAmong(device, shape, other, factors, present({ keyLengths, queryLengths }))
              : undefined;
          const bound = { ...inputs, dy, dyExponent: dyExponent?.as(u32), stray, ...own };
          yield* device.dispatch(backwardKernel(plan), { sizes, ...present(bound) }, { workgroups });
          if (pass === 'rows' || stray === undefined) return;
          yield* device.dispatch(
            repairKernel(features, pass, element, headSize),
            { sizes, ...present({ ...bound, exponent: undefined, dMask: undefined }) },
            { invocations: batches * tokens * heads },
          );
        }
        yield* run('rows', { found: statistics, largest, dLogSumExp: d.logSumExp });
        const read = { statistics, exponent: largest?.as(u32) };
        const unwanted = (tokens: number): Gpu<Floats> =>
          device.zeros(array(f32), batches * tokens * kvHeads * headSize);
        if (d.q !== undefined || d.mask !== undefined)
          yield* run('queries', {
            ...read,
            dq: d.q ?? (yield* unwanted(queries * group)),
            dMask: d.mask?.as(array(atomic(f32))),
          });
        if (d.k !== undefined || d.v !== undefined)
          yield* run('keys', { ...read, dk: d.k ?? (yield* unwanted(keys)), dv: d.v ?? (yield* unwanted(keys)) });
      },
    };
  });
}
