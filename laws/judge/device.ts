/**
 * The first law: a GPU agrees with the evaluator on each dispatch, from the GPU's own inputs. If the evaluator has
 * already made the very same bytes from the very same ones, as on exact inputs it has, nothing is evaluated again.
 */
import type { BoundedOutput } from '../../interpreters/cpu/bounded.js';
import { widestBound } from '../../interpreters/cpu/bounds/widenings.js';
import { kernelOf } from '../../src/ir/source.js';
import type { Abilities } from '../../src/ir/abilities.js';
import type { Finding } from '../../src/ir/finding.js';
import { type TextureFormat, textureFormats, viewAt } from '../../src/ir/operations/texture.js';
import { sameBytes } from '../compare/leaves.js';
import { texelsOf } from '../compare/texels.js';
import type { Logged, LoggedDispatch, Snapshot } from '../run/log.js';
import type { Rig, CaseRun } from '../run/rig.js';
import { atSubgroupSize, usesAtomics, usesSubgroups } from '../run/uses.js';
import { asDevice, type Authority, compareWithin, evaluateAgain } from './bounded.js';
import { unbounded } from './undecided.js';
import { mismatch, passed, type Verdict, worstOf } from './verdict.js';

const dispatchesIn = (log: readonly Logged[]): LoggedDispatch[] => log.filter((entry) => entry.tag === 'Dispatch');

const allSame = (a: readonly Uint8Array[], b: readonly Uint8Array[] = []): boolean =>
  a.length === b.length && a.every((bytes, index) => sameBytes(bytes, b[index] as Uint8Array));

const isTwin = (a: LoggedDispatch, b: LoggedDispatch | undefined): boolean =>
  b !== undefined &&
  (a.source === b.source || kernelOf(a.source) === kernelOf(b.source)) &&
  a.workgroups.join() === b.workgroups.join() &&
  a.bindings.every(
    ({ before, after }, index) =>
      allSame(after, b.bindings[index]?.after) && allSame(before, b.bindings[index]?.before),
  );

/** A normalised channel is one byte, and a device may round it either way. */
function compareNormalised(name: string, authority: Authority, got: Uint8Array, format: TextureFormat): Verdict {
  const { bytes, radiusAt } = authority;
  const isSigned = textureFormats[format].encoding === 'snorm';
  const level = (byte = 0): number => (isSigned ? (byte << 24) >> 24 : byte);
  const wrong = bytes.findIndex(
    (byte, at) => Math.abs(level(byte) - level(got[at])) > 1 + radiusAt(at) * (isSigned ? 127 : 255),
  );
  if (wrong >= 0)
    return mismatch(
      `channel ${wrong % 4} of texel ${wrong >> 2} of ${name} is ${level(got[wrong])}, where the evaluator has ${level(bytes[wrong])}`,
      name,
    );
  const isOpen = (byte: number, at: number): boolean =>
    radiusAt(at) > widestBound && Math.abs(level(byte) - level(got[at])) > 1;
  const [first, count] = [bytes.findIndex(isOpen), bytes.filter(isOpen).length];
  const elements = { decided: bytes.length - count, undecided: count, outside: 0 };
  if (count === 0) return { outcome: 'passed', elements };
  return { outcome: 'undecided', ...unbounded(`texel ${first >> 2} of ${name}`, authority), elements };
}

function compareOutput(output: BoundedOutput, authority: Authority, { slot, bound, before, after }: Snapshot): Verdict {
  const { name, element, bytes } = output;
  const [held = bytes, got = bytes] = [before[element], after[element]];
  if (sameBytes(bytes, got)) return passed;
  const format = bound.kind === 'texture' ? bound.texture.format : undefined;
  if (format?.endsWith('norm') === true) return compareNormalised(name, authority, got, format);
  const type = format === undefined ? (slot !== undefined && 'type' in slot ? slot.type : 'u32') : texelsOf(format);
  const columns = bound.kind === 'texture' ? viewAt(bound.texture, bound.level).width : undefined;
  return compareWithin({ name, type, before: held, after: got, columns }, authority);
}

export interface DeviceVerdict {
  readonly verdict: Verdict;
  /** The evaluator's, when it acts as this device. */
  readonly findings: readonly Finding[];
}

function judgeDispatch(rig: Rig, dispatch: LoggedDispatch, abilities: Abilities): DeviceVerdict {
  const result = evaluateAgain(dispatch, asDevice(rig, abilities));
  const verdicts = result.outputs.map((output) => {
    const authority = { ...result, ...output, name: 'the evaluator', usesAtomics: usesAtomics([dispatch.source]) };
    return compareOutput(output, authority, dispatch.bindings[output.binding] as Snapshot);
  });
  return { verdict: worstOf(verdicts), findings: result.findings };
}

/** A device that has several subgroup sizes may have used any. */
function guises(dispatch: LoggedDispatch, abilities: Abilities): Abilities[] {
  const { min = 0, max = 0 } = abilities.subgroupSize ?? {};
  if (min === max || !usesSubgroups([dispatch.source])) return [abilities];
  return Array.from({ length: Math.log2(max / min) + 1 }, (_, step) => atSubgroupSize(abilities, min << step));
}

export function judgeDispatches(
  rig: Rig,
  log: readonly Logged[],
  abilities: Abilities,
  evaluated: readonly CaseRun[],
): DeviceVerdict {
  const known = evaluated.map((run) => dispatchesIn(run.log));
  const dispatches = dispatchesIn(log);
  const verdicts: Verdict[] = [];
  for (const [index, dispatch] of dispatches.entries()) {
    if (known.some((twins) => isTwin(dispatch, twins[index]))) {
      verdicts.push(passed);
      continue;
    }
    const tries: DeviceVerdict[] = [];
    for (const guise of guises(dispatch, abilities))
      if (tries.at(-1)?.verdict.outcome !== 'passed') tries.push(judgeDispatch(rig, dispatch, guise));
    const { verdict, findings } =
      tries.findLast((each) => each.verdict.outcome !== 'failed') ?? (tries[0] as DeviceVerdict);
    if (verdict.outcome === 'failed' && dispatches.length > 1) {
      const message = `${verdict.message}, after dispatch ${index + 1} of ${dispatches.length} (${dispatch.source.name})`;
      const reworded = verdict.findings.map((finding) => ({ ...finding, message }));
      return { verdict: { ...verdict, message, findings: reworded }, findings };
    }
    if (verdict.outcome === 'failed' || findings.some(({ warning }) => warning !== true)) return { verdict, findings };
    verdicts.push(verdict);
  }
  return { verdict: worstOf(verdicts), findings: [] };
}
