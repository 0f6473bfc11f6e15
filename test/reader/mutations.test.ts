import { readWgsl } from 'isokernel/formats';
import { expect, test } from 'vitest';
import { includeForMutants, mutant } from './mutations.js';

const count = Number(process.env['ISOKERNEL_MUTANTS'] ?? 2000);
const first = Number(process.env['ISOKERNEL_SEED'] ?? 1) * count;

test('a damaged shader is read, or refused at a place in it', { timeout: 1000 * count }, () => {
  let read = 0;
  for (let seed = first; seed < first + count; seed++) {
    const text = mutant(seed);
    const attempt = () => readWgsl(text, { include: includeForMutants }).reading;
    let reading!: ReturnType<typeof attempt>;
    expect(() => (reading = attempt()), `mutant ${seed}:\n${text}`).not.toThrow();
    if (reading._tag === 'Right') read++;
    else expect(reading.left[0]?.at?.line, `mutant ${seed}`).toBeGreaterThan(0);
  }
  // Both outcomes must be common, or the mutants test little.
  expect(read / count).toBeGreaterThan(0.1);
  expect(read / count).toBeLessThan(0.9);
});
