/** Outside test data: real weights and expected values. Without it those tests skip, except in CI. */
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';

const root = resolve(process.env['ISOKERNEL_TEST_DATA'] ?? '../shared/data');

export const hasData = existsSync(root);
if (!hasData) {
  const message = `No test data at ${root}: set ISOKERNEL_TEST_DATA.`;
  if (process.env['CI'] !== undefined) throw new Error(message);
  console.warn(`${message} Tests that need it are skipped.`);
}

export const dataPath = (...parts: string[]) => resolve(root, ...parts);

/** A file of blocks or of their values, from whichever of the two sets has its type. */
export const quantPath = (file: string) => dataPath(existsSync(dataPath('quant', file)) ? 'quant' : 'quant-more', file);
