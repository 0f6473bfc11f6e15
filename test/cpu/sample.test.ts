/** Running only some workgroups, refusing a grid that is too much work, and accepting known findings. */
import { array, atomic, forRange, globalId, Gpu, inout, input, kernel, localIndex, output, u32, when } from 'isokernel';
import { runPromise, showFinding, workgroupCount, workgroupId } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { expect, test } from 'vitest';
import { here, onWords, range } from './support.js';

const words = array(u32);
const over = (body) => kernel({ workgroup: [4], bindings: { x: input(words), y: output(words) } }, body);
const count = over(({ y }) => y.at(globalId.x).store(globalId.x.add(1)));

/** Runs a program that gives a buffer, and answers with the elements of it that are exact. */
async function sampled(program, sample = 2) {
  const [findings, samples] = [[], []];
  let exact;
  const executor = cpu({
    sample,
    onFinding: (finding) => findings.push(finding),
    onSample: (dispatch) => samples.push(dispatch),
    onPartialRead: (read) => (exact = read.exact),
  });
  const values = await runPromise(
    executor,
    Gpu.withDevice(function* (device) {
      const fresh = () => device.zeros(words, 40);
      const [a, b, c] = [yield* fresh(), yield* fresh(), yield* fresh()];
      return yield* (yield* program(device, a, b, c)).read();
    }),
  );
  const indices = (exact ?? [[0, 4 * values.length]]).flatMap(([from, to]) =>
    range((to - from) / 4).map((i) => from / 4 + i),
  );
  return { findings, samples, indices, values: indices.map((i) => values[i]) };
}

const ends = [0, 1, 2, 3, 36, 37, 38, 39];

/** `b` is counted up by the first and the last workgroup alone, and then `second` makes `c` of it. */
const chained = (second, workgroups = 10) =>
  sampled(function* (device, a, b, c) {
    yield* device.dispatch(count, { x: a, y: b }, { workgroups: 10 });
    yield* device.dispatch(over(second), { x: b, y: c }, { workgroups });
    return c;
  });

test('what the first and the last workgroup write is exact, from one dispatch to the next', async () => {
  const { indices, values, samples } = await chained(({ x, y }) => y.at(globalId.x).store(x.at(globalId.x).mul(2)));
  expect(indices).toEqual(ends);
  expect(values).toEqual(ends.map((i) => 2 * i + 2));
  expect(samples[0]).toMatchObject({ workgroups: 10, finished: 2, written: [{ buffer: 'y', unknown: [] }] });
});

test('a value from a skipped workgroup is not exact, and no finding', async () => {
  const next = ({ x, y }) => y.at(globalId.x).store(x.at(globalId.x.add(1).min(39)));
  expect(await chained(next)).toMatchObject({ indices: ends.filter((i) => i !== 3), findings: [] });
  expect((await chained(next, 2)).indices).toEqual([0, 1, 2, ...range(32).map((i) => i + 8)]);
});

test('a workgroup that indexes by such a value is dropped, with all that it wrote', async () => {
  const { indices, findings, samples } = await chained(function* ({ x, y }) {
    yield* y.at(globalId.x).store(7);
    yield* y.at(x.at(globalId.x.add(1).min(39)).sub(1)).store(7);
  });
  expect(indices).toEqual([36, 37, 38, 39]);
  expect(findings.filter(({ kind }) => kind === 'out-of-bounds')).toEqual([]);
  expect(samples[1].finished).toBe(1);
});

test('the total of atomics is not exact unless every workgroup ran', async () => {
  const tally = kernel({ workgroup: [4], bindings: { y: inout(array(atomic(u32))) } }, ({ y }) => y.at(0).atomicAdd(1));
  const program = function* (device, a) {
    yield* device.dispatch(tally, { y: a }, { workgroups: 3 });
    return a;
  };
  expect((await sampled(program, 2)).indices).toEqual([]);
  expect((await sampled(program, 3)).values[0]).toBe(12);
});

test('a copy carries what is stale, and a write ends it', async () => {
  const { indices } = await sampled(function* (device, a, b, c) {
    yield* device.dispatch(count, { x: a, y: b }, { workgroups: 10 });
    yield* b.slice(8, 10).write([1, 2]);
    yield* b.copyTo(c);
    return c;
  });
  expect(indices).toEqual([0, 1, 2, 3, 8, 9, 36, 37, 38, 39]);
});

test('reading a partial result fails unless the caller is ready for it', async () => {
  await expect(onWords(1, (out) => out.at(globalId.x).store(1), { workgroups: 9, sample: 2 })).rejects.toThrow(
    'onPartialRead',
  );
});

const onGrid = (source, workgroups, options = {}) =>
  runPromise(
    cpu(options),
    Gpu.withDevice(function* (device) {
      yield* device.dispatch(
        source,
        { x: yield* device.zeros(words, 1), y: yield* device.zeros(words, 2 ** 27) },
        { workgroups },
      );
    }),
  );

test('the corners of the largest grid show an index that wraps, in memory for what is touched', async () => {
  const wraps = over(({ y }) => when(localIndex.eq(0), y.at(workgroupId.y.mul(workgroupCount.x).mul(4)).store(1)));
  await expect(onGrid(wraps, [65535, 65535, 65535], { sample: 8 })).rejects.toThrow('out-of-bounds');
});

test('a grid that would never end is refused, by its size or by the work of its first workgroups', async () => {
  const slow = over(({ y }) => forRange(2000, (i) => when(i.eq(9999), y.at(i).store(1))));
  for (const grid of [
    [65535, 65535, 65535],
    [65535, 65535],
    [65535, 1000],
  ])
    await expect(onGrid(slow, grid)).rejects.toMatchObject({
      tag: 'limit',
      message: expect.stringContaining('`sample`'),
    });
  await expect(onGrid(slow, [40], { dispatchLimit: 1e6 })).rejects.toMatchObject({ tag: 'limit' });
  await expect(onGrid(slow, [65535, 65535], { dispatchLimit: Infinity })).rejects.toMatchObject({ tag: 'limit' });
  await onGrid(slow, [40], { dispatchLimit: 1e8 });
});

test('a finding is accepted by its kind and line, and is still reported', async () => {
  const [line, body] = [here(), (out) => out.at(0).store(localIndex)];
  const accepting = async (...accept) => (await onWords(2, body, { accept })).findings;
  const [known] = await accepting({ kind: 'race', line, file: 'cpu/sample.test.ts' });
  expect(showFinding(known)).toContain('race (accepted)');
  await onWords(2, body, { accept: [{ kind: 'race', line }], onFinding: undefined });
  for (const other of [{ line: line + 1 }, { kind: 'assertion' }, { file: 'ample.test.ts' }])
    expect((await accepting({ kind: 'race', line, ...other }))[0].warning).toBeUndefined();
  for (const bad of [{ kind: 'races', line }, { kind: 'step-limit', line }, { kind: 'race' }, 'race'])
    await expect(accepting(bad)).rejects.toMatchObject({ tag: 'invalid-argument' });
});
