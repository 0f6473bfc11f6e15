/** All reading, evaluating and timing happens here, so that the page stays responsive and can stop it at any time. */
import { browser } from 'isokernel/browser';
import { checkTexts, refusalOf, type Session } from './check.js';
import { draftCase } from './draft.js';
import type { Reply, Request } from './protocol.js';

let session: Session | undefined;

const onProgress = (phase: string, fraction: number): void =>
  postMessage({ tell: 'progress', phase, fraction } satisfies Reply);

async function answer(request: Request): Promise<Reply> {
  if (request.ask === 'draft') return { tell: 'drafted', text: await draftCase(request.shader) };
  if (request.ask === 'check') {
    session = undefined;
    session = await checkTexts(request.texts, { gpu: request.onGpu ? browser() : undefined, onProgress });
    return { tell: 'checked', ...session.checked };
  }
  if (session === undefined) throw new Error('The check was stopped. Run it again.');
  return { tell: 'detail', ...session.detailAt(request.case, request.tiling) };
}

addEventListener('message', ({ data }: MessageEvent<Request>) => {
  answer(data)
    .then((reply) => postMessage(reply))
    .catch((error: unknown) =>
      postMessage({ tell: 'refused', ...refusalOf(error, 'texts' in data ? data.texts : undefined) } satisfies Reply),
    );
});
