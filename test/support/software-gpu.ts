/** vitest's global set-up: tests really run on Dawn, so a machine with no adapter gets a software GPU first. */
import { either as E } from 'fp-ts';
import { ensureAdapter } from '../../interpreters/dawn/install.js';

export default async function setup() {
  const found = await ensureAdapter(console.warn);
  if (E.isLeft(found)) console.warn(`${found.left.reason}. ${found.left.remedy}`);
}
