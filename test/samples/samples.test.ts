/** Files as earlier versions stored them. Every later version must open them, so add samples and never edit one. */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { either as E } from 'fp-ts';
import { compute, decodeTuning, Gpu, hashKernel, kernelCodec, runPromise, tunedTiling } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { check } from 'isokernel/laws';
import { describe, expect, onTestFinished, test } from 'vitest';
import { wgslTarget } from '../../cli/targets/wgsl.js';
import { running } from './carrying.js';
import { doubling } from './family.js';

const pathOf = (name: string) => join('test/samples', name);
const read = (name: string) => JSON.parse(readFileSync(pathOf(name), 'utf8'));
const newer = (name: string) => ({ ...read(name), version: read(name).version + 1, addedLater: true });
const opened = E.getOrElseW((error) => expect.fail(JSON.stringify(error)));

describe('kernel JSON', () => {
  test('version 1 runs, and keeps its hash', async () => {
    const energy = opened(kernelCodec.decode(read('kernel-1.json')));
    const x = [1, 2, 3, 4].map((value) => [value, 1]);
    const results = await runPromise(cpu(), compute(energy, { settings: { scale: 0.5, repeats: 2 }, x, y: 4, count: 0 }));
    expect(results).toEqual({ y: Float32Array.of(17, 10, 5, 2), count: 2 });
    expect(hashKernel(energy)).toBe('0a99faa259e5a27d00531dc2ed6566f0');
  });

  test('version 2 runs, with its carried values, and keeps its hash', async () => {
    const moments = opened(kernelCodec.decode(read('kernel-2.json')));
    const { y } = await runPromise(cpu(), compute(moments, { x: [3, -1, 4], y: 3 }));
    expect(y).toEqual(Float32Array.of(0, 12, 15));
    expect(hashKernel(moments)).toBe('053052cde8c405dea0b0c20c477e738e');
  });

  test('version 3 runs, with its array texture and its immediate', async () => {
    const gathering = opened(kernelCodec.decode(read('kernel-3.json')));
    const program = Gpu.withDevice(function* (device) {
      const t = yield* device.texture({ width: 2, height: 2, depthOrArrayLayers: 2, format: 'r32uint' });
      yield* t.writeBytes(Uint32Array.of(0, 0, 0, 0, 1, 2, 3, 4));
      const [out, s] = [yield* device.zeros('vec4<u32>'), { filter: 'nearest', address: 'repeat' }];
      yield* device.dispatch(gathering, { out, t, s, layer: 1 }, { workgroups: 1 });
      return [...(yield* out.read())];
    });
    expect(await runPromise(cpu(), program)).toEqual([4, 3, 1, 2]);
  });

  test('a newer version is refused by name', () => {
    const message = expect.stringMatching(/version 4.*upgrade/);
    expect(kernelCodec.decode(newer('kernel-3.json'))).toMatchObject({ left: [{ message }] });
  });
});

describe('a tuning file', () => {
  // This also fails if the builder folds the same source into another kernel, which makes every user's tunings stale.
  test("version 1 gives its winner, which is not the family's default", async () => {
    const tuning = opened(decodeTuning(read('tuning-1.json')));
    const at = (n: number) => runPromise(cpu(), Gpu.withDevice((device) => tunedTiling(tuning, doubling(), { n }, device)));
    expect([await at(64), await at(4096)]).toEqual([{ size: 8 }, undefined]);
  });

  test('version 1 keeps the winner of a family that carries values through loops and branches', async () => {
    const tuning = opened(decodeTuning(read('tuning-1-carried.json')));
    const at = (n: number) => runPromise(cpu(), Gpu.withDevice((device) => tunedTiling(tuning, running, { n }, device)));
    // The larger shape has more workgroups than a dispatch may, so its key has the hash of a folded grid's kernel too.
    expect([await at(64), await at(2 ** 20)]).toEqual([{ size: 8 }, { size: 8 }]);
  });

  test('a newer version is refused by name', () => {
    expect(decodeTuning(newer('tuning-1.json'))).toEqual(E.left(expect.stringMatching(/version 2.*upgrade/)));
  });
});

describe('a case file', () => {
  const options = { seed: 1, shape: {}, tiling: {}, define: [], include: [], sweep: [] };
  const targetOf = (file: string) => wgslTarget(pathOf('scale.wgsl'), { ...options, case: file });

  test('version 1 runs', async () => {
    const target = await targetOf(pathOf('case-1.json'));
    const { dst } = (await runPromise(cpu(), Gpu.withDevice((device) => target.run(device)))).outputs;
    expect(new Float32Array(dst.bytes.slice().buffer)).toEqual(Float32Array.of(3, 5, 7));
  });

  test('a newer version is refused by name', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'isokernel-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, 'case.json'), JSON.stringify(newer('case-1.json')));
    await expect(targetOf(join(folder, 'case.json'))).rejects.toThrow(/version.*only version that this isokernel reads.*2/);
  });
});

describe('a saved case', () => {
  // No drawn case has a tail, so only the saved one can fail.
  const replay = (round: typeof Math.ceil, saved: never) =>
    check(doubling(round), { on: [], shape: { n: 8 }, cases: 2, regressions: [saved] });

  test('version 1 shows the fault that it was saved for, and passes without it', async () => {
    const saved = read('saved-case-1.json') as never;
    expect((await replay(Math.floor, saved)).failures).toMatchObject([{ law: 'specification', shape: { n: 1 } }]);
    expect((await replay(Math.ceil, saved)).ok).toBe(true);
  });

  test('it still runs once the family has gained names', async () => {
    const old = doubling(Math.floor);
    const grown = {
      ...old,
      shape: { ...old.shape, batches: { min: 1 } },
      tiling: { ...old.tiling, items: [1, 2] },
      impossible: (_, { items }) => (items === undefined ? 'items is missing' : undefined),
    };
    const { failures } = await check(grown, { on: [], shape: { n: 8 }, cases: 2, regressions: [read('saved-case-1.json')] });
    expect(failures).toMatchObject([{ shape: { n: 1, batches: 1 }, tiling: { items: 1 } }]);
  });

  test('a newer version is refused by name', async () => {
    await expect(replay(Math.ceil, newer('saved-case-1.json'))).rejects.toThrow(/version 2/);
  });
});
