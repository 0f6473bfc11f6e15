/** The cost of a call of `elements` that is built afresh, with a number that changes each time, beside that of a bare dispatch. */
import { array, elements, f32, type Gpu, openContext, u32 } from 'isokernel';
import type { Bench, Case, Measurement } from '../case.js';
import { count, COUNT } from '../dispatches.js';
import { median, timeOnHost } from '../measure.js';

const [ROUNDS, WARM_UPS] = [9, 5];

export const cases: Case[] = [
  {
    name: 'map-call',
    backends: ['webgpu', 'cuda'],
    async measure({ executor }: Bench): Promise<Measurement[]> {
      await using context = await openContext(executor);
      const { device } = context;
      const given = Float32Array.from({ length: 256 }, () => Math.floor(Math.random() * 100));
      const [x, y, even, odd] = await context.keep(function* () {
        const word = device.zeros(array(u32), 1);
        return [
          yield* device.buffer(array(f32), given),
          yield* device.zeros(array(f32), given.length),
          yield* word,
          yield* word,
        ] as const;
      });
      let factor = 0;
      const map = (): Gpu<void> =>
        elements(x)
          .map((value) => value.mul(++factor))
          .into(device, y);
      const dispatch = (i: number): Gpu<void> =>
        device.dispatch(count, { sum: i % 2 === 0 ? even : odd }, { workgroups: 1 });
      const sides = [map, dispatch].map((call) => ({ call, times: [] as number[] }));
      for (let round = 0; round < WARM_UPS + ROUNDS; round++)
        for (const { call, times } of sides) {
          const task = async (): Promise<void> => {
            const result = await context.runPromise(function* () {
              for (let i = 0; i < COUNT; i++) yield* call(i);
              return yield* y.read();
            });
            if (result.some((value, i) => value !== (given[i] as number) * factor))
              throw new Error('The map gave a wrong result.');
          };
          times.push(await timeOnHost(task, 1, 0));
        }
      const [value = 0, baselineValue = 0] = sides.map(({ times }) => COUNT / median(times.slice(WARM_UPS)));
      return [{ value, unit: 'calls/ms', baseline: 'our dispatch', baselineValue }];
    },
  },
];
