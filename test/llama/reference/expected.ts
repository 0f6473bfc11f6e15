/** What llama.cpp 9222 made of the generated models, as remake.ts stored it. Lists of tokens are written with spaces. */
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export const expectedPath = (file: string) => join(import.meta.dirname, '../expected', file);

export const digest = (contents: Uint8Array | string) => createHash('sha256').update(contents).digest('hex');

export const expectedOf = (name: string) => JSON.parse(readFileSync(expectedPath(`${name}.json`), 'utf8'));

/** The greatest difference from a file of logits, whose row r predicts token r + 1. It is NaN if any logit is. */
export function worstError(logits: readonly number[], path: string) {
  const expected = new Float32Array(Uint8Array.from(readFileSync(path)).buffer);
  return logits.reduce((worst, logit, at) => Math.max(worst, Math.abs(logit - expected[at]!)), 0);
}
