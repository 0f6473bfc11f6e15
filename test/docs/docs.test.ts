/**
 * Compiles and runs every sample, a page at a time and in order, in a folder of the page's own. So that they run here,
 * and quickly, `cuda()` is a simulated card, `browser()` is Dawn, and checks and tunings try fewer tilings.
 * Tunings run on Dawn, since the simulator is slow at a size worth timing.
 */
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { format } from 'node:util';
import ts from 'typescript';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import tsconfig from '../../tsconfig.json' with { type: 'json' };
import { standIn } from '../cuda/stand-in.js';
import { claimsOf, pages, type Sample, samplesOf, valuesIn } from './samples.js';

const brief = vi.hoisted(() => ({ tilings: 1, cases: 3, budget: 3e4 }));
vi.mock('isokernel/browser', async (original) => ({
  ...(await original<object>()),
  browser: (await import('isokernel/dawn')).dawn,
}));
vi.mock('../../laws/check.js', async (original) => {
  const real = await original<typeof import('../../laws/check.js')>();
  return { ...real, check: (subject: never, options: object) => real.check(subject, { ...options, ...brief }) };
});
vi.mock('../../laws/tune/tune.js', async (original) => {
  const real = await original<typeof import('../../laws/tune/tune.js')>();
  const { dawn } = await import('isokernel/dawn');
  return {
    ...real,
    tune: (subject: never, options: object) => real.tune(subject, { on: [dawn()], ...options, ...brief, seconds: 0.1 }),
  };
});

const { executor: simulated } = standIn();
vi.doMock('isokernel/cuda', () => ({ cuda: simulated }));

const root = process.cwd();
// Inside the project, so that the samples find its packages.
const folder = mkdtempSync(join(root, '.samples-'));
writeFileSync(join(folder, '.gitignore'), '*');
afterAll(() => rmSync(folder, { recursive: true }));

const samples = pages.flatMap(samplesOf);
const fileOf = ({ page, name }: Sample) => join(folder, basename(page, '.md'), name);
for (const sample of samples) {
  mkdirSync(dirname(fileOf(sample)), { recursive: true });
  writeFileSync(fileOf(sample), sample.code);
}

test('every sample compiles under `strict`', () => {
  expect(samples.length).toBeGreaterThan(15);
  const settings = { ...tsconfig.compilerOptions, noUncheckedIndexedAccess: false };
  const { options } = ts.parseJsonConfigFileContent({ compilerOptions: settings, files: [] }, ts.sys, root);
  const program = ts.createProgram(samples.map(fileOf), options);
  const errors = samples.flatMap((sample) => {
    const source = program.getSourceFile(fileOf(sample))!;
    const diagnostics = [...program.getSyntacticDiagnostics(source), ...program.getSemanticDiagnostics(source)];
    return diagnostics.map(({ start = 0, messageText }) => {
      const line = sample.line + 1 + source.getLineAndCharacterOfPosition(start).line;
      return `${sample.page}:${line}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
    });
  });
  expect(errors).toEqual([]);
});

for (const sample of samples) {
  const title = `${sample.page}:${sample.line} runs`;
  if (sample.code.includes("from 'vitest';")) {
    describe(title, async () => void (await import(fileOf(sample))));
    continue;
  }
  test(title, async () => {
    const log = vi.spyOn(console, 'log').mockImplementation(() => {});
    process.chdir(dirname(fileOf(sample)));
    onTestFinished(() => (process.chdir(root), log.mockRestore()));
    await import(fileOf(sample));
    const printed = log.mock.calls.map((call) => valuesIn(format(...call)));
    expect(printed).toEqual(expect.arrayContaining(claimsOf(sample)));
  });
}

test('every link between pages and files leads somewhere', () => {
  const anchorsOf = (page: string) =>
    [...readFileSync(page, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, heading = '']) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages.flatMap((page) => {
    const prose = readFileSync(page, 'utf8').replace(/```[^]*?```|`.*?`/g, '');
    return [...prose.matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]+))?\)/g)].flatMap(([link, path = '', anchor]) => {
      const target = path === '' ? page : resolve(dirname(page), path);
      return existsSync(target) && (anchor === undefined || anchorsOf(target).includes(anchor))
        ? []
        : `${page}: ${link}`;
    });
  });
  expect(broken).toEqual([]);
});
