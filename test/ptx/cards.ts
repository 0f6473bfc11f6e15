/** The cards that the printer's tests run on: simulated ones always, and the real one where there is one. */
import { bindingsOf, type Context, type Executor, type Kernel, openContext } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { cuda } from 'isokernel/cuda';
import { afterAll, describe, expect } from 'vitest';
import { standIn } from '../cuda/stand-in.js';
import { onNvidia } from '../support/backends.js';
import { assembling } from './assembling.js';

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);

function runnerOn(open: () => Executor) {
  let context: Promise<Context> | undefined;
  afterAll(async () => (await context)?.close());
  const withDevice = async (program) => (await (context ??= openContext(open()))).runPromise(program);

  /** Dispatches with host values, and gives the writable arrays. A number for an array is that many zeros. */
  const compute = (source: Kernel, values, grid = { workgroups: 1 }) =>
    withDevice(function* (device) {
      const [args, results] = [{ ...values }, {}];
      const buffers = bindingsOf(source).filter(({ space }) => space === 'storage');
      for (const { name, type } of buffers)
        args[name] = yield* typeof values[name] === 'number'
          ? device.zeros(type, values[name])
          : device.buffer(type, values[name]);
      yield* device.dispatch(source, args, grid);
      for (const { name, access } of buffers) if (access !== 'read') results[name] = [...(yield* args[name].read())];
      return results;
    });
  return { withDevice, compute };
}

const cards = onNvidia
  ? [{ title: 'on the NVIDIA card', open: cuda }]
  : [75, 90].map((sm) => ({ title: `on a simulated sm_${sm}`, open: () => standIn({ sm }).executor() }));

export function onEveryCard(
  tests: (
    tools: ReturnType<typeof runnerOn> & {
      agrees(...args: Parameters<ReturnType<typeof runnerOn>['compute']>): Promise<void>;
    },
  ) => void,
) {
  const evaluator = runnerOn(cpu);
  for (const { title, open } of cards)
    describe(title, () => {
      const card = runnerOn(() => assembling(open()));
      tests({
        ...card,
        agrees: async (...args) => void expect(await card.compute(...args)).toEqual(await evaluator.compute(...args)),
      });
    });
}
