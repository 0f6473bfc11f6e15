/** Our own share of compiling a kernel, beside the driver's, and how it grows with the kernel's size. */
import { either as E } from 'fp-ts';
import { array, define, Gpu, input, kernel, type Kernel, localIndex, output, pickTiling, runPromise } from 'isokernel';
import { matmul } from 'isokernel/kernels';
import { printPtx } from 'isokernel/ptx';
import { printWgsl } from 'isokernel/wgsl';
import { blockTypes } from '../../src/formats/blocks.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { walkKernel } from '../../src/ir/traversal/walk.js';
import { unchanged } from '../../src/kernels/matmul/epilogue.js';
import { matmulKernel } from '../../src/kernels/matmul/kernel.js';
import { type MatmulPlan, planOf } from '../../src/kernels/matmul/tiling.js';
import { rewrite } from '../../src/passes/rewrite.js';
import type { Bench, Case, Measurement } from '../case.js';
import { median, timeOnHost } from '../measure.js';

function statementsIn(source: Kernel): number {
  let count = 0;
  walkKernel(source, () => count++);
  return count;
}

/** Checks, optimises and prints. */
function print({ backend }: Bench, source: Kernel, abilities: Abilities): void {
  const text = backend === 'cuda' ? printPtx(source, { arch: 'sm_90' }) : printWgsl(source, { abilities });
  if (E.isLeft(text)) throw text.left;
}

let builds = 0;
/** The builder remembers its plans, so each of these has a field that no other has. */
const buildAfresh = (plan: MatmulPlan): Kernel => matmulKernel({ ...plan, build: builds++ } as MatmulPlan, unchanged);

/** The kernel behind a test that never holds, and that no driver has in its cache. */
const unseen = (source: Kernel): Kernel =>
  rewrite(source, () => undefined, {
    enter(emit, definition) {
      if (definition !== undefined) return;
      const never = emit.u32(2 ** 16 + Math.floor(Math.random() * 2 ** 30));
      emit.if(emit.apply('eq', emit.member(emit.builtin('workgroupCount'), 0), never), () =>
        emit.effect({ kind: 'return' }),
      );
    },
  });

const chain = (statements: number): Kernel =>
  kernel({ workgroup: [64], bindings: { x: input(array('u32')), y: output(array('u32')) } }, function* ({ x, y }) {
    let value = x.at(localIndex);
    for (let i = 0; i < statements; i += 5) value = yield* define(value.mul(2 * i + 3).xor(value.shr(7)));
    yield* y.at(localIndex).store(value);
  });

async function growth(bench: Bench, abilities: Abilities): Promise<Measurement> {
  const rate = async (size: number, runs: number): Promise<number> =>
    statementsIn(chain(size)) / (await timeOnHost(() => print(bench, chain(size), abilities), runs, 0));
  const [value, baselineValue] = [await rate(100_000, 1), await rate(10_000, 3)];
  return { variant: '100000', value, unit: 'statements/ms', baseline: 'a tenth of the size', baselineValue };
}

const measure = (bench: Bench): Promise<Measurement[]> =>
  runPromise(
    bench.executor,
    Gpu.withDevice(function* (device) {
      const { abilities } = device;
      const plans = blockTypes.map((weights) => {
        const shape = { m: 4096, k: 4096, n: 4096, weights, xPadding: 0, yPadding: 0 };
        return planOf(shape, pickTiling(matmul.family, shape, abilities));
      });
      const sizes = plans.map((plan) => statementsIn(matmulKernel(plan, unchanged)));
      const largest = plans[sizes.indexOf(Math.max(...sizes))] as MatmulPlan;
      const ours: number[] = [];
      const drivers: number[] = [];
      for (let run = 0; run < 5; run++) {
        const start = performance.now();
        const built = buildAfresh(largest);
        const builtAt = performance.now();
        print(bench, built, abilities);
        const printedAt = performance.now();
        ours.push(printedAt - start);
        const source = unseen(built);
        const loading = performance.now();
        yield* device.load(source);
        // Loading checks and prints too.
        drivers.push(performance.now() - loading - (printedAt - builtAt));
      }
      const baselineValue = 1000 / median(drivers);
      const row = { value: 1000 / median(ours), unit: 'kernels/s', baseline: "the driver's compiler", baselineValue };
      return [row, ...(bench.neighbours ? [yield* Gpu.fromPromise(() => growth(bench, abilities))] : [])];
    }),
  );

export const cases: Case[] = [{ name: 'compile', backends: ['webgpu', 'cuda'], measure }];
