/** `checkWgsl` in Node: each case of a case file is checked as the command line checks it. */
import { fileURLToPath } from 'node:url';
import type { Point } from '../../src/family/space.js';
import { isRecord } from '../../src/formats/json.js';
import { subjectOf } from '../case-file/family.js';
import { check, seedOf } from '../check.js';
import { assertOptions, refuse } from '../options.js';
import type { Report } from '../report.js';
import { optionsFor, withUnchecked } from '../target.js';
import type { WgslCheckOptions, WgslReport } from '../wgsl.js';
import { openShader } from './case-files.js';

function pathOf(what: string, file: unknown): string {
  if (file instanceof URL || (typeof file === 'string' && file.startsWith('file:'))) return fileURLToPath(file);
  return typeof file === 'string' ? file : refuse(`${what} must be a path or a file: URL`);
}

const isChoice = (value: unknown): boolean => ['string', 'number', 'boolean'].includes(typeof value);
const isSweep = (values: unknown): boolean => Array.isArray(values) && values.length > 0 && values.every(isChoice);
const holds = (record: unknown, test: (value: unknown) => boolean): boolean =>
  record === undefined || (isRecord(record) && Object.values(record).every(test));

export async function checkWgsl(shader: string | URL, options: WgslCheckOptions): Promise<WgslReport> {
  assertOptions(options, 'case', 'only', 'defines', 'sweep', 'include', 'entry', 'waitsOnWorkgroups');
  const { case: caseFile, only, defines, sweep, include = [], entry, waitsOnWorkgroups, ...given } = options;
  const path = pathOf('the shader', shader);
  if (path.includes('\n')) refuse("the shader must be a file's path, and this is text");
  if (caseFile === undefined) refuse(`checking ${path} needs \`case\`, the file that gives its workgroups and buffers`);
  if (!holds(defines, isChoice)) refuse('defines must give values by name, such as { TILE: 8 }');
  if (!holds(sweep, isSweep)) refuse('sweep must give lists of values by name, such as { TILE: [4, 8] }');

  const { cases, variantsOf } = openShader(path, {
    only,
    defines,
    sweep,
    entry,
    waitsOnWorkgroups,
    case: pathOf('case', caseFile),
    include: [include].flat().map((folder) => pathOf('each of include', folder)),
    tiling: Object.fromEntries(Object.entries(given.tiling ?? {}).filter(([, value]) => isChoice(value))) as Point,
  });
  const seed = seedOf(given);
  const reports: Report[] = [];
  for (const testCase of cases) {
    const variants = variantsOf(testCase);
    const subject = await subjectOf(path, testCase, variants, seed);
    for (const note of variants.idleDefines(variants.tilings())) console.warn(`isokernel: ${note}`);
    reports.push(withUnchecked(subject, await check(subject.family, optionsFor(subject, { ...given, seed }))));
  }
  return { ok: reports.every(({ ok }) => ok), reports };
}
