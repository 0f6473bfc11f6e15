/**
 * A first case file for a pasted shader, with a case for each entry point. Only its author knows its sizes, so a few
 * guesses are run, and the first that stays inside its buffers is taken.
 */
import type { BindingSlot, Type, WgslSource } from 'isokernel';
import { check } from 'isokernel/laws';
import { hasFloats } from '../../interpreters/grad/floats.js';
import { wgslCases } from '../../laws/case-file/family.js';
import { refusalOf } from '../../laws/case-file/setup.js';
import { containsType, isAtomic, isRuntimeSized, isStruct, partCount, partType } from '../../src/types/inspect.js';
import { mapMembers } from '../../src/types/records.js';
import { readShader, type Shader } from '../../src/wgsl/read.js';
import { shaderFile } from './protocol.js';
import { guessNote, showCase } from './show-case.js';

interface Guess {
  /** The value of every whole number in a uniform: those are most often sizes. */
  readonly size: number;
  /** Elements in each buffer. */
  readonly length: number;
  readonly workgroups: readonly number[];
}

function settingOf(type: Type, size: number, name: string): unknown {
  if (isStruct(type)) return mapMembers(type, (member, own) => settingOf(member, size, own));
  const part = partType(type);
  if (part !== undefined) return Array.from({ length: partCount(type) ?? 0 }, () => settingOf(part, size, name));
  return hasFloats(type) ? 1 : /offset|start|first|pad/i.test(name) ? 0 : size;
}

function contentsOf(slot: BindingSlot, { size, length }: Guess): unknown {
  if (slot.space === 'sampler')
    return { filter: 'nearest', ...(slot.sampling === 'comparison' && { compare: 'less' }) };
  if (slot.space === 'texture')
    return { width: 32, height: slot.dimension === '1d' ? 1 : 32, texels: slot.access === 'read' ? 'random' : 'zeros' };
  const { type, name } = slot;
  const count = isRuntimeSized(type) ? `:${length}` : '';
  if (
    slot.space === 'uniform' ||
    (slot.access === 'read' && count === '' && (isStruct(type) || partCount(type) === undefined))
  )
    return settingOf(type, size, name);
  if (containsType(type, isAtomic)) return `zeros${count}`;
  // Whole numbers may be indices.
  return hasFloats(type) ? `random${count}` : `random${count}:0..${size - 1}`;
}

/** A line of 1024, a square of 32 with an invocation to an element, a row or part of a row, or a cube of 8. */
function guessesFor([x, y, z]: readonly number[]): Guess[] {
  const grid = (...sides: number[]): number[] => sides.map((side, axis) => Math.ceil(side / ([x, y, z][axis] ?? 1)));
  const small: [size: number, workgroups: number[]][] =
    z !== 1
      ? [[8, grid(8, 8, 8)]]
      : y !== 1
        ? [[32, grid(32, 32)]]
        : [
            [1024, grid(1024)],
            [32, grid(1024)],
            [32, grid(32)],
          ];
  return [1024, 32768].flatMap((length) =>
    small.flatMap(([size, workgroups]) => (length > 1024 && size === 1024 ? [] : [{ size, length, workgroups }])),
  );
}

async function fits(text: string, fields: object): Promise<boolean> {
  const [subject] = await wgslCases(text, shaderFile, fields);
  if (subject === undefined) return false;
  const options = { on: [], seed: 1, cases: 1, stepLimit: 2e6, onTrial: () => undefined };
  const { failures } = await check(subject.family, options);
  return !failures.some(({ findings }) =>
    findings.some(({ kind }) => kind === 'out-of-bounds' || kind === 'unwritten'),
  );
}

async function caseFor(text: string, shader: Shader, given: object): Promise<object> {
  const { reading, bindings = [] }: WgslSource = shader.source;
  if (reading._tag === 'Left') throw refusalOf(shader);
  const cases = guessesFor(reading.right.workgroup).map((guess) => ({
    workgroups: guess.workgroups,
    buffers: Object.fromEntries(bindings.map((slot) => [slot.name, contentsOf(slot, guess)])),
  }));
  for (const fields of cases) if (await fits(text, { ...given, ...fields }).catch(() => false)) return fields;
  return cases[0] ?? {};
}

export async function draftCase(text: string): Promise<string> {
  const { entries, overrides, valueOf } = readShader(text, { file: shaderFile });
  const unset = overrides.filter((name) => !/^\d/.test(name) && valueOf(name) === undefined);
  const constants = Object.fromEntries(unset.map((name) => [name, 8]));
  const shared = unset.length === 0 ? {} : { constants };
  const draft = (entry?: string): Promise<object> =>
    caseFor(text, readShader(text, { file: shaderFile, constants, entry }), { ...shared, entry });
  if (entries.length < 2) return showCase({ description: guessNote, ...shared, ...(await draft()) });
  const cases: object[] = [];
  for (const entry of entries) cases.push({ name: entry, entry, ...(await draft(entry)) });
  return showCase({ description: guessNote, ...shared, cases });
}
