/** The cost of a dispatch: many tiny ones and a read, through `Gpu` and by hand on a raw API, in turns. */
import { array, type Executor, type Gpu, inout, kernel, localIndex, openContext, u32, uniform } from 'isokernel';
import type { Measurement } from './case.js';
import { median, timeOnHost } from './measure.js';

export const COUNT = 2000;
const ROUNDS = 25;
const WARM_UPS = 10;

export const count = kernel({ workgroup: [1], bindings: { sum: inout(array(u32)) } }, ({ sum }) =>
  sum.at(localIndex).update((old) => old.add(1)),
);
export const add = kernel(
  { workgroup: [1], bindings: { sum: inout(array(u32)), term: uniform(u32) } },
  ({ sum, term }) => sum.at(localIndex).update((old) => old.add(term)),
);

/** Dispatches take turns over `buffers` buffers, and add 1 or, with `uniforms`, their own number. */
export interface Workload {
  readonly variant?: string;
  readonly buffers: number;
  readonly uniforms: boolean;
}

export const workloads: readonly Workload[] = [
  { buffers: 2, uniforms: false },
  { variant: 'one-buffer', buffers: 1, uniforms: false },
  { variant: 'uniforms', buffers: 2, uniforms: true },
];

/** `byHand` does the workload once more, and gives the first buffer's sum. */
export async function compare(
  executor: Executor,
  workload: Workload,
  byHand: () => number | Promise<number>,
): Promise<Measurement> {
  const { variant, buffers, uniforms } = workload;
  const context = await openContext(executor);
  const { device } = context;
  const [even, other] = await context.keep(function* () {
    return [yield* device.zeros(array(u32), 1), yield* device.zeros(array(u32), 1)] as const;
  });
  const dispatch = (term: number): Gpu<void> => {
    const sum = term % buffers === 0 ? even : other;
    return uniforms
      ? device.dispatch(add, { sum, term }, { workgroups: 1 })
      : device.dispatch(count, { sum }, { workgroups: 1 });
  };
  const ours = (): Promise<number | undefined> =>
    context.runPromise(function* () {
      for (let i = 0; i < COUNT; i++) yield* dispatch(i);
      return (yield* even.read())[0];
    });
  const sides = [ours, byHand].map((task) => ({ task, times: [] as number[] }));
  const gain = (COUNT / buffers) * (uniforms ? (COUNT - buffers) / 2 : 1);
  for (let round = 1; round <= WARM_UPS + ROUNDS; round++)
    for (const { task, times } of sides) {
      const checked = async (): Promise<void> => {
        if ((await task()) !== round * gain) throw new Error('The dispatches gave a wrong sum.');
      };
      times.push(await timeOnHost(checked, 1, 0));
    }
  await context.close();
  const [value = 0, baselineValue = 0] = sides.map(({ times }) => COUNT / median(times.slice(WARM_UPS)));
  return { variant, value, unit: 'dispatches/ms', baseline: 'the raw API', baselineValue };
}
