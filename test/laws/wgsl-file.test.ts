import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { checkWgsl } from 'isokernel/laws';
import 'isokernel/vitest';
import { afterAll, expect, test, vi } from 'vitest';

const folder = mkdtempSync(join(tmpdir(), 'isokernel #'));
afterAll(() => rmSync(folder, { recursive: true }));
vi.spyOn(console, 'warn').mockImplementation(() => undefined);

const write = (name: string, text: string) => (writeFileSync(join(folder, name), text), join(folder, name));
mkdirSync(join(folder, 'lib'));
write('lib/factor.wgsl', '#define FACTOR 2');
const shader = write(
  'scale.wgsl',
  `#include "factor.wgsl"
  @group(0) @binding(0) var<storage, read_write> x: array<u32>;
  @compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] *= FACTOR; }`,
);
const cases = [
  { name: 'doubled', expect: { x: [2, 4] } },
  { name: 'tripled', expect: { x: [3, 6] } },
];
const file = write('scale.json', JSON.stringify({ workgroups: 1, buffers: { x: [1, 2] }, cases }));
const quick = { on: [], seed: 1, cases: 2 };
const options = { ...quick, case: file, include: [join(folder, 'lib')] };

test('every case of the file is checked, and the matcher shows the broken ones', async () => {
  const { ok, reports } = await checkWgsl(shader, options);
  expect([ok, ...reports.map(({ verdict }) => verdict)]).toEqual([false, 'holds', 'broken']);
  await expect(expect(shader).toHoldParity(options)).rejects.toThrow(/^(?!.*doubled).*scale\.wgsl \(tripled\)/s);
});

test('files may be URLs, a case may be picked, and a define wins', async () => {
  const urls = { ...quick, case: pathToFileURL(file).href, include: [pathToFileURL(join(folder, 'lib'))] };
  await expect(pathToFileURL(shader)).toHoldParity({ ...urls, only: 'doubled' });
  await expect(shader).toHoldParity({ ...urls, only: 2, defines: { FACTOR: 3 } });
});

test('a sweep finds the tiling that is wrong', async () => {
  const sums = 'examples/wgsl/column-sums.wgsl';
  const swept = { ...quick, case: 'examples/wgsl/column-sums.json', sweep: { TILE: [4, 8] } };
  await expect(expect(sums).toHoldParity(swept)).rejects.toThrow(/sums\[4\] was not written\s+tiling +TILE=8/);
  await expect(sums).toHoldParity({ ...swept, tiling: { TILE: 4 } });
});

test.each([
  [{ case: undefined }, /needs `case`/],
  [{ case: {} }, /case must be a path/],
  [{ case: 'none.json' }, /Cannot read none.json/],
  [{ only: 'halved' }, /no case halved/],
  [{ sweep: { FACTOR: 2 } }, /sweep must give lists/],
  [{ sweep: { FACTRO: [2] } }, /the nearest is "FACTOR"/],
  [{ defines: ['FACTOR=3'] }, /defines must give values/],
  [{ define: {} }, /no option "define"/],
  [{ include: [] }, /factor.wgsl/],
])('%j is refused', (wrong, message) =>
  expect(checkWgsl(shader, { ...options, ...wrong } as never)).rejects.toThrow(message),
);
