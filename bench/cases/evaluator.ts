/** The evaluator, with all its checks on, beside plain JavaScript and beside wgsl_reflect's executor. */
import { array, define, f32, fold, globalId, Gpu, input, kernel, make, output, runPromise } from 'isokernel';
import type { Device, Executor, GpuBlock } from 'isokernel';
import { matmul, type MatmulBuffers } from 'isokernel/kernels';
import { printWgsl } from 'isokernel/wgsl';
import { WgslExec, WgslParser } from 'wgsl_reflect/wgsl_reflect.module.js';
import type { Bench, Case, Measurement } from '../case.js';
import { median, timeOnHost } from '../measure.js';

/** Square matrices for `y = x * transpose(w)`. */
interface Problem {
  readonly side: number;
  readonly w: Float32Array;
  readonly x: Float32Array;
}

function problemOf(side: number): Problem {
  const random = (): Float32Array => Float32Array.from({ length: side * side }, () => 2 * Math.random() - 1);
  return { side, w: random(), x: random() };
}

function tripleLoop({ side, w, x }: Problem): Float32Array {
  const y = new Float32Array(side * side);
  for (let row = 0; row < side; row++)
    for (let column = 0; column < side; column++) {
      let sum = 0;
      for (let k = 0; k < side; k++) sum += (x[row * side + k] as number) * (w[column * side + k] as number);
      y[row * side + column] = sum;
    }
  return y;
}

/** Each of `side` roundings loses at most half an ulp of a sum that is at most `side`. */
function verify(who: string, problem: Problem, y: Float32Array): void {
  const bound = problem.side ** 2 * 2 ** -24;
  const wrong = tripleLoop(problem).findIndex((expected, i) => !(Math.abs(expected - (y[i] as number)) <= bound));
  if (wrong >= 0) throw new Error(`${who} is wrong at element ${wrong}`);
}

/** The median milliseconds of a product, after four runs to warm up. */
const timeEvaluator = (
  executor: Executor,
  problem: Problem,
  product: (device: Device, buffers: MatmulBuffers) => GpuBlock<unknown>,
): Promise<number> =>
  runPromise(
    executor,
    Gpu.withDevice(function* (device) {
      const [w, x] = [yield* device.buffer(array(f32), problem.w), yield* device.buffer(array(f32), problem.x)];
      const y = yield* device.zeros(array(f32), problem.side ** 2);
      const times: number[] = [];
      while (times.length < 11) times.push(yield* device.time(() => product(device, { w, x, y })));
      verify('The evaluator', problem, yield* y.read());
      return median(times.slice(4));
    }),
  );

function measurement({ side }: Problem, ours: number, baseline: string, theirs: number, isMain: boolean): Measurement {
  const work = side ** 3 / 1e3;
  return {
    variant: isMain ? undefined : String(side),
    value: work / ours,
    unit: 'M madd/s',
    baseline,
    baselineValue: work / theirs,
  };
}

async function tiled(executor: Executor, side: number): Promise<Measurement> {
  const problem = problemOf(side);
  const ours = await timeEvaluator(executor, problem, (device, buffers) =>
    matmul(device, buffers, { m: side, k: side, n: side }),
  );
  return measurement(
    problem,
    ours,
    'a JavaScript triple loop',
    await timeOnHost(() => tripleLoop(problem)),
    side === 256,
  );
}

/** Both run this one kernel, which has no barrier: wgsl_reflect runs each invocation to its end before the next. */
async function plain(executor: Executor, side: number): Promise<Measurement> {
  const problem = problemOf(side);
  const bindings = { w: input(array(f32)), x: input(array(f32)), y: output(array(f32)) };
  const product = kernel({ workgroup: [16, 16], bindings }, function* ({ w, x, y }) {
    const [row, column] = [yield* define(globalId.y.mul(side)), yield* define(globalId.x.mul(side))];
    const total = yield* fold(side, make(f32, 0), (sum, k) => sum.add(x.at(row.add(k)).mul(w.at(column.add(k)))));
    yield* y.at(row.add(globalId.x)).store(total);
  });
  const workgroups = [side / 16, side / 16, 1] as const;
  const ours = await timeEvaluator(executor, problem, (device, { w, x, y }) =>
    device.dispatch(product, { w: w.as(array(f32)), x: x.as(array(f32)), y: y.as(array(f32)) }, { workgroups }),
  );

  const text = printWgsl(product);
  if (text._tag === 'Left') throw text.left;
  const rival = new WgslExec(new WgslParser().parse(text.right));
  const y = new Float32Array(side * side);
  const theirs = await timeOnHost(
    () => rival.dispatchWorkgroups('main', [...workgroups], { 0: { 0: problem.w, 1: problem.x, 2: y } }),
    3,
    1,
  );
  verify('wgsl_reflect', problem, y);
  return measurement(problem, ours, 'wgsl_reflect', theirs, true);
}

export const cases: Case[] = [
  {
    name: 'evaluator',
    backends: ['cpu'],
    async measure({ executor, neighbours }: Bench): Promise<Measurement[]> {
      const rows: Measurement[] = [];
      for (const side of neighbours ? [256, 128, 257] : [256]) rows.push(await tiled(executor, side));
      return rows;
    },
  },
  { name: 'evaluator-js', backends: ['cpu'], measure: async ({ executor }) => [await plain(executor, 64)] },
];
