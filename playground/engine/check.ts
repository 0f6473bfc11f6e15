/** Holds a shader to the laws in every case of its case file. */
import { type Executor, type Family, Gpu, isGpuError, run } from 'isokernel';
import { check, type Progress, tune } from 'isokernel/laws';
import { wgslCases } from '../../laws/case-file/family.js';
import { plainFinding } from '../../laws/summary/failure.js';
import { countTilings, type Point, pointKey } from '../../src/family/space.js';
import { jsonFileOf, placeIn } from '../../src/formats/json.js';
import { messageOf } from '../../src/gpu/error.js';
import { forPage } from './advice.js';
import { detailOf } from './detail.js';
import { caseFile, type Checked, type Detail, type Refusal, shaderFile, type Texts } from './protocol.js';
import { draws, TrialRecord } from './record.js';
import { checkedCase, checkedFile, type Outcome } from './verdicts.js';

const seed = 1;
const timingSeconds = 2;

export interface Session {
  readonly checked: Checked;
  readonly detailAt: (caseIndex: number, tiling: Point) => Detail;
}

export interface Checking {
  readonly gpu?: Executor | undefined;
  readonly onProgress?: (phase: string, fraction: number) => void;
}

export async function checkTexts(texts: Texts, { gpu, onProgress }: Checking = {}): Promise<Session> {
  const subjects = await wgslCases(texts.shader, shaderFile, texts.case, { seed });
  const probe = gpu && (await run(gpu)(Gpu.withDevice(() => Gpu.of(undefined)))());
  const on = gpu !== undefined && probe?._tag === 'Right' ? [gpu] : [];
  const outcomes: Outcome[] = [];
  for (const subject of subjects) {
    const record = new TrialRecord();
    const family: Family = {
      ...subject.family,
      impossible: (shape, tiling, abilities) =>
        subject.family.impossible?.(shape, tiling, abilities) ?? record.whyLeftOut(tiling),
    };
    const options = {
      ...subject.options,
      on,
      seed,
      cases: draws,
      tilings: countTilings(family.tiling),
      onTrial: record.see,
      onProgress: ({ phase, done, total }: Progress) =>
        onProgress?.(phase, (outcomes.length + done / Math.max(1, total)) / subjects.length),
    };
    const report = await (on.length > 0
      ? tune(family, { ...options, seconds: timingSeconds })
      : check(family, options));
    outcomes.push({ subject, report, record, noGpu: probe?._tag === 'Left' ? probe.left.message : undefined });
  }
  const checked = checkedFile(outcomes.map(checkedCase));
  return {
    checked,
    detailAt(caseIndex, tiling) {
      const outcome = outcomes[caseIndex];
      const verdict = checked.cases[caseIndex]?.tilings.find((each) => pointKey(each.tiling) === pointKey(tiling));
      if (outcome === undefined || verdict === undefined) throw new RangeError('The check has no such tiling.');
      return detailOf(outcome.subject, verdict, outcome.record.at(tiling));
    },
  };
}

/** What to say of an error from checking `texts`, with its place in the shader or in the case. */
export function refusalOf(error: unknown, texts?: Texts): Refusal {
  const message = forPage(messageOf(error));
  if (isGpuError(error) && 'findings' in error) return { message, findings: error.findings.map(plainFinding) };
  // A sweep may also come from the command line, so its errors name no place.
  const [isSweep, name = ''] =
    /^Cannot vary (.+?):|^The override (.+?) takes|^The sweeps multiply/.exec(message)?.filter(Boolean) ?? [];
  const place =
    isSweep === undefined || texts === undefined ? message : placeIn(jsonFileOf(texts.case, caseFile), ['sweep', name]);
  const line = /^case\.json:(\d+)/.exec(place)?.[1];
  return { message, findings: [], caseLine: line === undefined ? undefined : Number(line) };
}
