/** A shader and its case, as they come from outside the page: from storage, a link or files. */
import { decodeText } from '../../src/formats/text.js';
import type { Texts } from '../engine/protocol.js';

/** Room for several of the largest buffers that a saved dispatch spells out. */
export const mostBytes = 2 ** 26;

export const isTexts = (value: unknown): value is Texts =>
  typeof (value as Partial<Texts> | null)?.shader === 'string' && typeof (value as Partial<Texts>).case === 'string';

export const areSame = (a: Texts, b: Texts): boolean => a.shader === b.shader && a.case === b.case;

/** Spells out each buffer that the case takes from one of these files, so that the case stands alone in storage and in links. */
async function withBytes(text: string, files: readonly File[]): Promise<string> {
  let whole = text;
  for (const file of files) {
    const name = file.name.replace(/[^\w-]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
    const parts = whole.split(new RegExp(`"bytes:(?:[^"\\n]*/)?${name}"`, 'u'));
    if (parts.length === 1) throw new Error(`The case has no buffer "bytes:${file.name}".`);
    if (whole.length + 2 * file.size * (parts.length - 1) > mostBytes)
      throw new Error(`${file.name} takes the case's buffers over the limit of ${mostBytes / 2 ** 21} MiB.`);
    whole = parts.join(`"hex:${hexOf(new Uint8Array(await file.arrayBuffer()))}"`);
  }
  return whole;
}

function hexOf(bytes: Uint8Array): string {
  const digits = new Uint8Array(2 * bytes.length);
  const digit = (value: number): number => '0123456789abcdef'.charCodeAt(value);
  bytes.forEach((byte, i) => {
    digits[2 * i] = digit(byte >> 4);
    digits[2 * i + 1] = digit(byte & 15);
  });
  return new TextDecoder().decode(digits);
}

export const isShaderFile = ({ name }: File): boolean => /\.w[ge]sl$/i.test(name);

/**
 * A shader, a case file and the case's `.bin` files, or some of those. A case or its bytes go with what is `open`, and a
 * shader by itself has no case yet. Anything else is refused whole, so that half of a pair is never run.
 */
export async function textsInFiles(files: readonly File[], open: Texts): Promise<Texts> {
  const texts: { shader?: string; case?: string } = {};
  const buffers = files.filter(({ name }) => /\.bin$/i.test(name));
  for (const file of files.filter((each) => !buffers.includes(each))) {
    const { name, size } = file;
    const role = isShaderFile(file) ? 'shader' : /\.jsonc?$/i.test(name) ? 'case' : undefined;
    if (role === undefined) throw new Error(`${name} is not a shader (.wgsl), a case file (.json) or a buffer (.bin).`);
    if (role in texts) throw new Error(`${name} is a second ${role}. Open one shader and its case at a time.`);
    if (size > mostBytes) throw new Error(`${name} is over the limit of ${mostBytes / 2 ** 20} MiB.`);
    texts[role] = decodeText(new Uint8Array(await file.arrayBuffer()), name);
  }
  const caseText = texts.case ?? (texts.shader === undefined ? open.case : '');
  return { shader: texts.shader ?? open.shader, case: await withBytes(caseText, buffers) };
}
