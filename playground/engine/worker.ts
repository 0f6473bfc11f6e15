/** All reading, evaluating and timing happens here, so that the page stays responsive and can stop it at any time. */
import { type Executor, Gpu, isGpuError, run } from 'isokernel';
import { browser } from 'isokernel/browser';
import { check, type Progress, tune } from 'isokernel/laws';
import { type WgslCase, wgslCases } from '../../laws/case-file/family.js';
import { countTilings } from '../../src/family/space.js';
import { messageOf } from '../../src/gpu/error.js';
import { detailOf, type Subject } from './detail.js';
import { draftCase } from './draft.js';
import { type Checked, type Reply, type Request, shaderFile, type Texts } from './protocol.js';

const seed = 1;
let subject: Subject | undefined;

/** Locations may be worked out on demand, which cloning would lose. */
const asData = <A>(value: A): A => JSON.parse(JSON.stringify(value)) as A;

const onProgress = ({ phase, done, total }: Progress): void =>
  postMessage({ tell: 'progress', phase, fraction: done / total } satisfies Reply);

async function caseOf(texts: Texts): Promise<WgslCase> {
  const [first] = await wgslCases(texts.shader, shaderFile, texts.case, { seed });
  return first as WgslCase;
}

async function checkTexts(texts: Texts, onGpu: boolean): Promise<Checked> {
  const { family, options: own, sourceAt } = await caseOf(texts);
  const probe = onGpu ? await run(browser())(Gpu.withDevice(() => Gpu.of(undefined)))() : undefined;
  const on: Executor[] = probe?._tag === 'Right' ? [browser()] : [];
  const options = { ...own, on, seed, cases: 2, tilings: countTilings(family.tiling), onProgress };
  const report = await (onGpu ? tune(family, { ...options, seconds: 1 }) : check(family, options));
  subject = { family, sourceAt, report, gpu: on[0] };
  return {
    sweep: family.tiling,
    report: asData(report),
    noGpu: probe?._tag === 'Left' ? probe.left.message : undefined,
  };
}

async function answer(request: Request): Promise<Reply> {
  if (request.ask === 'draft') return { tell: 'drafted', text: draftCase(request.shader) };
  if (request.ask === 'check') return { tell: 'checked', ...(await checkTexts(request.texts, request.onGpu)) };
  if (subject === undefined) throw new Error('The check was stopped. Run it again.');
  return { tell: 'detail', ...(await detailOf(subject, request.tiling)) };
}

const refusal = (error: unknown): Reply => ({
  tell: 'refused',
  message: messageOf(error),
  findings: isGpuError(error) && 'findings' in error ? asData(error.findings) : [],
});

addEventListener('message', ({ data }: MessageEvent<Request>) => {
  void answer(data)
    .catch(refusal)
    .then((reply) => postMessage(reply));
});
