import {
  array,
  f32,
  family,
  fold,
  globalId,
  input,
  kernel,
  localIndex,
  output,
  u32,
  when,
  workgroupMemory,
} from 'isokernel';
import { check, showReport, tune } from 'isokernel/laws';
import { expect, test } from 'vitest';
import { Rig } from '../../laws/run/rig.js';

const bindings = { x: input(array(f32)), y: output(array(f32)) };

const copying = (races: boolean, specification) =>
  family({
    name: 'copy',
    shape: { n: { min: 1, max: 40 } },
    tiling: { invocations: [2, 4, 8, 16] },
    buffers: ({ n }) => ({ x: { input: array(f32), length: n }, y: { output: array(f32), length: n } }),
    program(device, buffers, { n }, { invocations }) {
      const copy = kernel({ workgroup: [invocations], bindings }, function* ({ x, y }) {
        if (races) yield* (yield* workgroupMemory(f32)).store(localIndex.to(f32));
        yield* when(globalId.x.lt(y.length), y.at(globalId.x).store(x.at(globalId.x)));
      });
      return device.dispatch(copy, buffers, { invocations: n });
    },
    specification,
  });

const same = (_, { x }) => ({ y: x });
const options = { on: [], seed: 7, cases: 2 };

test('one fault at several tilings is shown in full once', async () => {
  const text = showReport(await check(copying(true, same), options));
  expect(text.match(/^Broken on cpu: the evaluator found a fault\.$/gm)).toHaveLength(1);
  expect(text.match(/: race: /g)).toHaveLength(1);
  expect(text.match(/^Also broken on cpu at invocations=\d+: the same fault$/gm)).toHaveLength(3);
});

test.each([check, tune])('a specification that reads past an array is named, with the shape and the seed', (run) =>
  expect(
    run(
      copying(false, (math, { x }) => ({ y: (i) => math.mul(x[i + 1], 1) })),
      options,
    ),
  ).rejects.toThrow(/gave its arithmetic undefined.*\(at n=\d+, with seed 7\)$/),
);

test("a tuning's report shows its winner", async () =>
  expect(showReport(await tune(copying(false, same), { ...options, seconds: 0.05 }))).toMatch(/\nWinner on cpu, at /));

test('a tile of more work than the usual step limit is not taken for an endless loop', async () => {
  const passes = 4e5;
  const slow = kernel({ workgroup: [256], bindings: { y: output(array(u32)) } }, function* ({ y }) {
    yield* y.at(localIndex).store(yield* fold(passes, localIndex, (sum) => sum.add(1)));
  });
  const counting = (work: number) =>
    family({
      name: 'count',
      buffers: () => ({ y: { output: array(u32), length: 256 } }),
      program: (device, buffers) => device.dispatch(slow, buffers, { workgroups: 1 }),
      specification: () => ({ y: (i) => i + passes }),
      work: () => work,
    });
  const once = { on: [], cases: 1 };
  expect((await check(counting(256 * passes), once)).ok).toBe(true);
  expect(showReport(await check(counting(1), once))).toMatch(/step-limit/);

  const sampled = { shape: {}, tiling: {}, inputs: { y: new Uint8Array(1024) }, seed: 1, large: 'sampled' } as const;
  const findingsOf = (work: number) =>
    Rig.with(counting(work), once, async (rig) => (await rig.evaluate(sampled, rig.evaluator.abilities)).findings);
  expect(await findingsOf(256 * passes)).toEqual([]);
  expect(await findingsOf(1)).toMatchObject([{ kind: 'step-limit' }]);
});

test('a specification gets the same arithmetic each time that it asks for a precision', async () => {
  const asked = new Set();
  const specification = (math, { x }) => {
    asked.add(math.at('f16') === math.at('f16'));
    return { y: x };
  };
  await check(copying(false, specification), { ...options, tilings: 1 });
  expect([...asked]).toEqual([true]);
});
