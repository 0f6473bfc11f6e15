/** A shader and its case, as they come from outside the page: from storage, a link or files. */
import { decodeText } from '../../src/formats/text.js';
import type { Texts } from '../engine/protocol.js';

/** Room for several of the largest buffers that a saved dispatch spells out. */
export const mostBytes = 2 ** 26;

export const isTexts = (value: unknown): value is Texts =>
  typeof (value as Partial<Texts> | null)?.shader === 'string' && typeof (value as Partial<Texts>).case === 'string';

export const areSame = (a: Texts, b: Texts): boolean => a.shader === b.shader && a.case === b.case;

/** A shader, a case file or one of each. Anything else is refused whole, so that half of a pair is never run. */
export async function textsInFiles(files: readonly File[]): Promise<Partial<Texts>> {
  const texts: { shader?: string; case?: string } = {};
  for (const file of files) {
    const { name, size } = file;
    const role = /\.w[ge]sl$/i.test(name) ? 'shader' : /\.jsonc?$/i.test(name) ? 'case' : undefined;
    if (role === undefined) throw new Error(`${name} is neither a shader (.wgsl) nor a case file (.json).`);
    if (role in texts) throw new Error(`${name} is a second ${role}. Open one shader and its case at a time.`);
    if (size > mostBytes) throw new Error(`${name} is over the limit of ${mostBytes / 2 ** 20} MiB.`);
    texts[role] = decodeText(new Uint8Array(await file.arrayBuffer()), name);
  }
  return texts;
}
