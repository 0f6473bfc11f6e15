import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

async function shard(index: number) {
  const args = [
    'node_modules/vitest/vitest.mjs',
    'run',
    '--config',
    'test/laws/sharded/vitest.config.ts',
    `--shard=${index}/2`,
  ];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  return [...stdout.matchAll(/ran (tile \d+|the plain file)/g)].map(([, what]) => what);
}

test("vitest's --shard splits a sweep's tilings, and deals out other files as usual", async () => {
  const [first, second] = await Promise.all([shard(1), shard(2)]);
  expect(first.filter((what) => what !== 'the plain file')).toEqual(['tile 1', 'tile 3']);
  expect([...first, ...second].sort()).toEqual(['the plain file', 'tile 1', 'tile 2', 'tile 3']);
});
