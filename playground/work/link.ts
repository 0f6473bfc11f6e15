/** A shader and its case as the fragment of an address. A browser never sends a fragment to a server. */
import type { Texts } from '../engine/protocol.js';
import { isTexts, mostBytes } from './texts.js';

const prefix = '#v1=';
/** Firefox opens no longer address. */
const longest = 1e6;

/** The bytes of a stream, which is cut off once they are too many: a short link can inflate a thousandfold. */
async function through(bytes: BlobPart, stream: CompressionStream | DecompressionStream): Promise<Uint8Array> {
  let size = 0;
  const limit = new TransformStream<Uint8Array, Uint8Array>({
    transform: (chunk, out) => ((size += chunk.length) > mostBytes ? out.error(new RangeError()) : out.enqueue(chunk)),
  });
  return new Uint8Array(
    await new Response(new Blob([bytes]).stream().pipeThrough(stream).pipeThrough(limit)).arrayBuffer(),
  );
}

export async function fragmentOf(texts: Texts): Promise<string> {
  const json = JSON.stringify({ shader: texts.shader, case: texts.case });
  const bytes = await through(json, new CompressionStream('deflate')).catch(() => undefined);
  if (bytes === undefined || (4 * bytes.length) / 3 > longest)
    throw new RangeError('This shader and case are too large for a link. Send them as files.');
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
  return prefix + base64.replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
}

export const isLink = (fragment: string): boolean => /^#v\d+=/.test(fragment);

export async function textsIn(fragment: string): Promise<Texts> {
  if (!fragment.startsWith(prefix)) throw new Error('This link is from a later version of the playground.');
  try {
    const binary = atob(fragment.slice(prefix.length).replaceAll('-', '+').replaceAll('_', '/'));
    const packed = Uint8Array.from(binary, (character) => character.charCodeAt(0));
    const value: unknown = JSON.parse(
      new TextDecoder().decode(await through(packed, new DecompressionStream('deflate'))),
    );
    if (isTexts(value)) return { shader: value.shader, case: value.case };
  } catch {
    // Whichever step failed, the remedy is the same.
  }
  throw new Error('This link is damaged, or was cut short. Ask for the whole of it.');
}
