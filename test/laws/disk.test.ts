import { execFileSync } from 'node:child_process';
import {
  lstatSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { readText } from '../../laws/disk/read.js';
import { assertWritable, writeWhole } from '../../laws/disk/write.js';
import { assertTuningFile } from '../../laws/disk/stored.js';

const folder = mkdtempSync(join(tmpdir(), 'isokernel-'));
const path = (name: string) => join(folder, name);
afterAll(() => rmSync(folder, { recursive: true }));

test('a private file stays private, and a link stays a link, even to a file that is not there yet', async () => {
  writeFileSync(path('private'), 'a longer text', { mode: 0o600 });
  for (const name of ['private', 'new']) {
    symlinkSync(name, path(`to-${name}`));
    await writeWhole(path(`to-${name}`), 'text');
    expect([readFileSync(path(name), 'utf8'), lstatSync(path(`to-${name}`)).isSymbolicLink()]).toEqual(['text', true]);
  }
  expect(statSync(path('private')).mode & 0o777).toBe(0o600);
});

test('a pipe is written to, and not replaced', async () => {
  execFileSync('mkfifo', [path('pipe')]);
  assertWritable(path('pipe'));
  const [heard] = await Promise.all([readFile(path('pipe'), 'utf8'), writeWhole(path('pipe'), 'text')]);
  expect([heard, statSync(path('pipe')).isFIFO()]).toEqual(['text', true]);
});

test('trying a destination finds what is wrong with it, and leaves nothing behind', () => {
  symlinkSync('loop', path('loop'));
  const before = readdirSync(folder);
  expect(() => assertWritable(folder)).toThrow('names a folder');
  expect(() => assertWritable(path('absent/'))).toThrow('names a folder');
  expect(() => assertWritable(path('absent/file'))).toThrow('no such file or directory');
  expect(() => assertWritable(path('loop'))).toThrow('too many symbolic links');
  expect(() => assertWritable(path('n'.repeat(250)))).toThrow('name too long');
  assertWritable(path('absent/file'), { parents: true });
  expect(readdirSync(folder)).toEqual(before);
});

test('a path through a missing folder reaches no file, by itself or behind a link', async () => {
  writeFileSync(path('kept'), 'kept');
  symlinkSync('absent/../kept', path('detour'));
  for (const name of [`${folder}/absent/../kept`, path('detour')]) {
    expect(() => assertWritable(name, { parents: true })).toThrow('no such file or directory');
    await expect(writeWhole(name, 'lost')).rejects.toThrow('no such file or directory');
  }
  expect(() => assertWritable(`${folder}/absent/.`)).toThrow('names a folder');
  expect(readFileSync(path('kept'), 'utf8')).toBe('kept');
});

test("a file in the place of a tuning file's lock is named before the work", () => {
  writeFileSync(path('tuning.json.lock'), '');
  expect(() => assertTuningFile(path('tuning.json'))).toThrow(/tuning.json.lock is a file. Move it/);
});

test('reading stops at its limit, where the input has no end', () => {
  expect(() => readText('/dev/zero', 1000)).toThrow('Cannot read /dev/zero: it is longer than 1000 bytes.');
  expect(() => readText(folder)).toThrow('it is a folder');
});
