import { run, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { dawn } from 'isokernel/dawn';
import { trace } from 'isokernel/trace';
import { expect, test } from 'vitest';
import { addVectors } from './vector-add/add.js';

const program = addVectors([1, 2, 3], [10, 20, 30]);

test.each([cpu(), dawn()])('one program gives the same sum on $name', async (executor) => {
  expect(await runPromise(executor, program)).toEqual(Float32Array.of(11, 22, 33));
});

test('the evaluator finds a read past the end, which a GPU hides', async () => {
  const tooShort = addVectors([1, 2, 3], [10, 20]);
  expect(await run(cpu())(tooShort)()).toMatchObject({ left: { findings: [{ kind: 'out-of-bounds' }] } });
});

test('a failed dispatch leaks nothing', async () => {
  const flaky = trace(cpu(), { fail: ({ tag }) => tag === 'Dispatch' });
  await expect(runPromise(flaky, program)).rejects.toMatchObject({ tag: 'driver' });
  expect(flaky.counts).toMatchObject({ NewBuffer: 3, FreeBuffer: 3, Close: 1 });
});
