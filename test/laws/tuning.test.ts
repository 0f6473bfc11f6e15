import { execFile } from 'node:child_process';
import {
  lstatSync,
  mkdirSync,
  utimesSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { either as E } from 'fp-ts';
import { decodeTuning, type Executor, Gpu, type Kernel, runPromise, tunedTiling } from 'isokernel';
import { parseJson } from 'isokernel/formats';
import { type Progress, tune } from 'isokernel/laws';
import { expect, onTestFinished, test } from 'vitest';
import { backends } from '../support/backends.js';
import { product } from './families.js';
import { type Pretence, pretendGpu } from './pretend.js';

function scratchFile() {
  const directory = mkdtempSync(join(tmpdir(), 'tuning-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return { directory, file: join(directory, 'tuning.json') };
}

/** Fewer workgroups are faster, so the largest tile wins. */
const clocked = (pretence: Pretence = {}) =>
  pretendGpu({ clock: ({ workgroups }) => (workgroups as unknown as number[]).reduce((a, b) => a * b), ...pretence });

const shape = { m: 8, k: 2, n: 8, pad: 0 };
const quick = { at: { shape }, cases: 1 };
const stored = (file: string) =>
  E.getOrElseW((fault: string) => expect.unreachable(fault))(decodeTuning(JSON.parse(readFileSync(file, 'utf8'))));
const lookUp = (file: string, device: Executor, at = shape, family = product()) =>
  runPromise(
    device,
    Gpu.withDevice((opened) => tunedTiling(stored(file), family, at, opened)),
  );

test.each(backends)('every tiling is checked and timed on $name', async ({ name, executor }) => {
  const phases = new Set<Progress['phase']>();
  const report = await tune(product(), {
    on: [executor()],
    seconds: 1,
    ...quick,
    onProgress: ({ phase }) => phases.add(phase),
  });
  expect(report).toMatchObject({ ok: true, shape, unit: 'FLOP', winner: { backend: name } });
  expect(report.timings.length + report.untimed.length).toBe(4);
  expect(report.winner).toEqual(report.timings[0]);
  expect(phases).toEqual(new Set(['check', 'time']));
});

test('a tiling that fails or does not fit is never timed, however fast', async () => {
  const faulty = await tune(product('part of the tile'), { on: [clocked()], ...quick });
  expect(faulty).toMatchObject({ ok: false, winner: { tiling: { side: 4, rows: 1 }, milliseconds: 4 } });
  expect(faulty.timings.map(({ tiling }) => tiling['rows'])).toEqual([1, 1]);
  const small = await tune(product(), { on: [clocked({ invocations: 8 })], ...quick });
  expect(small).toMatchObject({ ok: true, winner: { tiling: { side: 2, rows: 2 } } });
  expect(small.dropped.map(({ tiling }) => tiling['side'])).toEqual([4, 4]);
});

test('a clock that rises late does not favour the tilings that come last', async () => {
  const winnerWith = async (slowRuns: number) => {
    let runs = 0;
    // More workgroups are faster here, so the first tiling wins.
    const clock = ({ workgroups }) => (runs++ < slowRuns ? 100 : 1) * (1 + 1 / workgroups.reduce((a, b) => a * b));
    return (await tune(product(), { on: [pretendGpu({ clock })], ...quick })).winner?.tiling;
  };
  for (const slowRuns of [0, 7, 20, 40]) expect(await winnerWith(slowRuns)).toEqual({ side: 2, rows: 1 });
});

test('timing stops at its budget, and lists what it left', async () => {
  const report = await tune(product(), { on: [clocked()], ...quick, seconds: 1e-9 });
  expect([report.timings.length, report.untimed.length]).toEqual([1, 3]);
});

test('a winner is found for its kernel, device, driver and class of shapes alone', async () => {
  const { file } = scratchFile();
  await tune(product(), { on: [clocked()], ...quick, file });
  const won = { side: 4, rows: 2 };
  expect(await lookUp(file, clocked())).toEqual(won);
  expect(await lookUp(file, clocked(), { ...shape, m: 9 })).toEqual(won);
  expect(await lookUp(file, clocked(), { ...shape, m: 100 })).toBeUndefined();
  expect(await lookUp(file, clocked({ driver: '2.0' }))).toBeUndefined();
  expect(await lookUp(file, backends[0]!.executor())).toBeUndefined();
  expect(await lookUp(file, clocked(), shape, product('no barrier'))).toBeUndefined();
});

test('tuning again replaces the winner, through a link, and leaves no other file', async () => {
  const { directory, file } = scratchFile();
  await tune(product(), { on: [clocked()], ...quick, file });
  const link = join(directory, 'link.json');
  symlinkSync(file, link);
  writeFileSync(file, `\uFEFF${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`);
  await tune(product(), {
    on: [clocked({ clock: ({ pipeline }) => (pipeline.source as Kernel).workgroup[0] })],
    ...quick,
    file: link,
  });
  expect(stored(file).winners.map(({ tiling }) => tiling['side'])).toEqual([2]);
  expect(lstatSync(link).isSymbolicLink()).toBe(true);
  expect(readdirSync(directory).sort()).toEqual(['link.json', 'tuning.json']);
});

test('tuners at once lose nothing, in one process or in several, and a reader never sees half a file', async () => {
  const { file } = scratchFile();
  await tune(product(), { on: [clocked()], ...quick, tilings: 1, file });
  const script = `
    const { updateTuning } = await import('./laws/disk/stored.ts');
    for (let i = 0; i < 10; i++)
      await updateTuning(process.argv[1], async (old) => ({ ...old, winners: [...old.winners, { ...old.winners[0], driver: process.pid + '.' + i }] }));`;
  const child = () =>
    promisify(execFile)(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script, file]);
  const tuner = (driver: string) => tune(product(), { on: [clocked({ driver })], ...quick, tilings: 1, file });
  let isDone = false;
  const writers = Promise.all([child(), child(), tuner('a'), tuner('b'), tuner('c')]).finally(() => (isDone = true));
  while (!isDone) await new Promise((resolve) => setTimeout(resolve, 5, stored(file)));
  await writers;
  expect(new Set(stored(file).winners.map(({ driver }) => driver)).size).toBe(24);
});

test('problems with different labels keep a winner each, and comments in the file stay', async () => {
  const { file } = scratchFile();
  const old = readFileSync('test/samples/tuning-1.json', 'utf8').replace('"winners": [', '"winners": [ // From CI');
  writeFileSync(file, Buffer.from(`\uFEFF${old.replace(/}\s*]/, '},]')}`, 'utf16le'));
  for (const label of ['a', 'b', 'a']) await tune(product(), { on: [clocked()], ...quick, tilings: 1, file, label });
  const text = readFileSync(file, 'utf8');
  expect(text).toContain('// From CI');
  expect(parseJson(text)).toMatchObject({
    right: { winners: [{ family: 'doubling' }, { label: 'a' }, { label: 'b' }] },
  });
});

test('a file that cannot be written is found before any work, and one that fails later loses no timing', async () => {
  const { directory, file } = scratchFile();
  const options = { on: [clocked()], ...quick, tilings: 1 };
  const onProgress = () => expect.fail('work began');
  writeFileSync(join(directory, 'plain'), '');
  for (const bad of [directory, join(directory, 'plain', 'tuning.json')])
    await expect(tune(product(), { ...options, file: bad, onProgress })).rejects.toThrow(`Cannot write ${bad}`);
  await expect(
    tune(product(), { ...options, file, onProgress: () => void mkdirSync(file, { recursive: true }) }),
  ).rejects.toMatchObject({ name: 'UnsavedError', report: { ok: true, timings: [{}], winners: [{}] } });
});

test("a dead tuner's lock is announced, and then taken", async () => {
  const { directory, file } = scratchFile();
  mkdirSync(`${file}.lock`);
  const heard: string[] = [];
  const age = (seconds: number) => utimesSync(`${file}.lock`, Date.now() / 1000 - seconds, Date.now() / 1000 - seconds);
  age(-1000);
  await tune(product(), { on: [clocked()], ...quick, tilings: 1, file, onWait: (text) => (heard.push(text), age(6)) });
  expect(heard).toEqual([expect.stringContaining('tuning.json.lock')]);
  expect([stored(file).winners.length, readdirSync(directory)]).toEqual([1, ['tuning.json']]);
});

test.each([
  ['{"version": 1,\n"winners": [\n3]}', /tuning\.json:3: winners\.0 should be/],
  ['{"version": 1, "winners": [{"fam', /cannot be used: .*JSON.*It is left as it is/],
  ['', /cannot be used/],
  ['{"version": 1, "winners": [{"family": 3}]}', /winners\.0\.family should be string/],
  ['{"version": 2}', /it has version 2, and this isokernel reads version 1/],
  ['null', /it should be an object/],
])('a damaged file is reported and kept: %s', async (text, message) => {
  const { directory, file } = scratchFile();
  writeFileSync(file, text);
  await expect(tune(product(), { on: [clocked()], ...quick, file })).rejects.toThrow(message);
  expect([readFileSync(file, 'utf8'), readdirSync(directory)]).toEqual([text, ['tuning.json']]);
});
