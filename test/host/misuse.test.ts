import { Gpu, openContext, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { expect, test } from 'vitest';

test.each([
  ['an executor that was not called', () => runPromise(cpu as never, Gpu.of(1))],
  ['swapped arguments', () => runPromise(Gpu.of(1) as never, cpu() as never)],
  ['a context with no executor', () => openContext(undefined as never)],
])('%s is refused with the remedy', async (_, attempt) => {
  await expect(attempt()).rejects.toMatchObject({ tag: 'invalid-argument', message: expect.stringContaining('cpu()') });
});
