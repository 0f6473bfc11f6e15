/** Devices that lack subgroups or a language extension give what the evaluator gives, or the same refusal. */
import { either as E } from 'fp-ts';
import {
  array,
  atomic,
  barrier,
  breakOut,
  compute,
  continueLoop,
  f16,
  fold,
  forRange,
  inout,
  kernel,
  laneId,
  localIndex,
  loop,
  make,
  openContext,
  output,
  procedure,
  returnEarly,
  run,
  runPromise,
  splitSubgroup,
  storageTexture,
  subgroup,
  subgroupCount,
  subgroupId,
  subgroupReduce,
  subgroupSize,
  switchOn,
  u32,
  variable,
  vec,
  when,
  workgroupMemory,
  workgroupReduce,
} from 'isokernel';
import { browser } from 'isokernel/browser';
import { cpu } from 'isokernel/cpu';
import { printWgsl } from 'isokernel/wgsl';
import { afterAll, expect, test, vi } from 'vitest';
import { dawnAdapter, plainDawn, unextendedDawn } from './support.js';

const [plain, unextended] = [await openContext(plainDawn()), await openContext(unextendedDawn())];
afterAll(() => Promise.all([plain.close(), unextended.close()]));

const bindings = { out: output(array(u32)) };
const one = { grid: { workgroups: 1 } };
const x = localIndex.mul(7).rem(11);
const mix = (out, value) => out.update((old) => old.mul(31).add(value));
const tally = function* (out) {
  yield* mix(out, yield* subgroup.inclusiveAdd(x));
  yield* mix(out, (yield* subgroup.ballot(x.gt(3))).x);
  yield* mix(out, (yield* subgroup.elect()).to(u32));
};

const bodies = {
  *'a sum'(out) {
    yield* out.store(yield* subgroup.add(x));
  },
  *'a vector of f16'(out) {
    const sums = yield* subgroup.exclusiveAdd(make(vec(2, f16), x.to(f16), 0.5));
    yield* out.store(sums.x.add(sums.y.mul(64)).to(u32));
  },
  *'teams and quads'(out) {
    const { team, lane } = splitSubgroup(2);
    yield* mix(out, team.mul(2).add(lane));
    yield* when(subgroupId.lt(2), function* () {
      yield* mix(out, yield* subgroupReduce(x, 'add', { width: 4 }));
      yield* mix(out, yield* subgroup.quadSwapDiagonal(x));
      yield* mix(out, yield* subgroup.broadcast(x, 3));
    });
  },
  'both arms of a branch': (out) =>
    when(
      x.lt(5),
      () => tally(out),
      () => tally(out),
    ),
  'an election in a branch': (out) =>
    when(x.gt(2), function* () {
      yield* out.store((yield* subgroup.elect()).to(u32));
    }),
  *'an early return'(out) {
    yield* when(x.rem(3).eq(0), returnEarly());
    yield* mix(out, yield* subgroup.broadcastFirst(x));
  },
  'a loop with a trip count of its own, and jumps': (out) =>
    forRange(x, function* (pass) {
      yield* when(pass.eq(laneId), continueLoop());
      const leaving = function* () {
        yield* when(x.gt(8), breakOut());
        yield* tally(out);
      };
      yield* switchOn(pass.add(x).rem(4), [[[0, 2], leaving]], () => tally(out));
      yield* when(pass.add(laneId).gt(7), breakOut());
    }),
  *'a procedure that returns from a loop'(out) {
    const search = procedure({ parameters: [u32], result: u32 }, function* (goal) {
      const sum = yield* variable(u32);
      yield* loop(function* () {
        const next = (yield* sum.load()).add(yield* subgroup.max(laneId.add(1)));
        yield* when(next.gt(goal), returnEarly(next));
        yield* sum.store(next);
      });
      return 0;
    });
    yield* when(x.ne(7), function* () {
      yield* out.store(yield* search(x));
    });
  },
  *'barriers around a branch'(out) {
    const rounds = yield* workgroupMemory(u32);
    yield* when(localIndex.eq(0), rounds.store(3));
    yield* forRange(yield* rounds.uniformLoad(), function* (round) {
      yield* when(x.gt(round), () => tally(out));
      yield* mix(out, yield* workgroupReduce(x, 'max'));
    });
  },
};

test.each(Object.entries(bodies))('with no subgroups, %s is as in subgroups of 4', async (_, body) => {
  const source = kernel({ workgroup: [5, 2], bindings }, ({ out }) => body(out.at(localIndex)));
  const program = (options = {}) => compute(source, { out: 10 }, { ...one, ...options });
  const wanted = await runPromise(cpu({ subgroupSize: 4 }), program());
  expect(wanted.out.some((value) => value > 0)).toBe(true);
  expect(await runPromise(cpu({ abilities: { subgroupSize: undefined } }), program())).toEqual(wanted);
  expect(await plain.runPromise(program({ device: plain.device }))).toEqual(wanted);
});

test.each([
  ['one counter', () => 1, false],
  ["the elected lane's counter", () => localIndex, true],
])(
  'with no subgroups, a sum that one lane adds to %s is emulated only if it must be',
  async (_, counter, isEmulated) => {
    const source = kernel({ workgroup: [10], bindings: { out: inout(array(atomic(u32))) } }, ({ out }) =>
      when(x.gt(2), function* () {
        const sum = yield* subgroup.add(x);
        yield* when(yield* subgroup.elect(), function* () {
          yield* out.at(counter()).atomicAdd(sum);
        });
      }),
    );
    const values = { out: Array(10).fill(0) };
    expect(E.toUnion(printWgsl(source, plain.device)).includes('Barrier')).toBe(isEmulated);
    expect(await plain.runPromise(compute(source, values, { ...one, device: plain.device }))).toEqual(
      await runPromise(cpu({ subgroupSize: 4 }), compute(source, values, one)),
    );
  },
);

test('the evaluator and the device refuse alike a kernel that leaves no memory to emulate subgroups', async () => {
  const full = kernel({ workgroup: [64], bindings }, function* ({ out }) {
    const tile = yield* workgroupMemory(array(u32, 4096));
    yield* out.at(localIndex).store(yield* subgroup.add(yield* tile.at(x).load()));
  });
  const acting = cpu({ abilities: plain.device.abilities });
  const program = compute(full, { out: 64 }, one);
  const [evaluated, real] = [E.toUnion(await run(acting)(program)()), E.toUnion(await run(plainDawn())(program)())];
  expect(real.message).toMatch(/missing\.test\.ts:\d+.*emulate subgroup operations.*smaller tiles/s);
  expect(evaluated.message).toBe(real.message);
});

test.each([[37], [6, 5, 3]])(
  'without subgroup_id, the subgroups of %j are numbered and counted',
  async (...workgroup) => {
    const count = workgroup.reduce((a, b) => a * b);
    const source = kernel({ workgroup, bindings: { out: output(array(vec(4, u32))) } }, function* ({ out }) {
      const counted = procedure({ parameters: [], result: u32 }, () =>
        fold(subgroupCount, make(u32, 0), function* (passes) {
          yield* barrier();
          return passes.add(1);
        }),
      );
      const [least, passes] = [yield* subgroup.min(localIndex), yield* counted()];
      yield* out.at(localIndex).store(make(vec(4, u32), subgroupId, least, passes, subgroupSize));
    });
    expect(E.toUnion(printWgsl(source, unextended.device))).not.toMatch(/@builtin\((subgroup_id|num_subgroups)\)/);
    const { out } = await unextended.runPromise(compute(source, { out: count }, { ...one, device: unextended.device }));
    const leaders = [...new Set(out.map(([, least]) => least))].sort((a, b) => a - b);
    for (const [id, least, passes] of out) expect([id, passes]).toEqual([leaders.indexOf(least), leaders.length]);
  },
);

test('without packed_4x8_integer_dot_product, bytes are packed with shifts', async () => {
  const source = kernel({ workgroup: [16], bindings }, function* ({ out }) {
    const [a, b] = [localIndex.mul(0x9e3779b9), localIndex.add(5).mul(0x85ebca6b)];
    const [signed, unsigned] = [a.unpack4xI8().mul(3), b.unpack4xU8().mul(3)];
    const words = [signed.pack4xI8(), signed.pack4xI8Clamp(), unsigned.pack4xU8(), unsigned.pack4xU8Clamp()];
    for (const word of [...words, a.dot4U8Packed(b), a.dot4I8Packed(b).bitcast(u32)])
      yield* mix(out.at(localIndex), word);
  });
  expect(E.toUnion(printWgsl(source, plain.device))).not.toMatch(/4x?[IU]8/);
  expect(await plain.runPromise(compute(source, { out: 16 }, { ...one, device: plain.device }))).toEqual(
    await runPromise(cpu(), compute(source, { out: 16 }, one)),
  );
});

test("a browser's language features become abilities, and it may have only a compatibility adapter", async () => {
  const gpu = {
    wgslLanguageFeatures: new Set(['packed_4x8_integer_dot_product']),
    requestAdapter: ({ featureLevel }) => (featureLevel === 'compatibility' ? dawnAdapter() : null),
  };
  vi.stubGlobal('navigator', { gpu });
  await using context = await openContext(browser()).finally(() => vi.unstubAllGlobals());
  expect(context.device.abilities.missingExtensions).toEqual([
    'subgroup_id',
    'readonly_and_readwrite_storage_textures',
  ]);
  const brighten = kernel(
    { workgroup: [1], bindings: { image: storageTexture('r32uint', 'read-write') } },
    function* ({ image }) {
      const corner = make(vec(2, u32), 0, 0);
      yield* image.store(corner, (yield* image.load(corner)).add(1));
    },
  );
  expect(E.toUnion(printWgsl(brighten, context.device)).message).toMatch(
    /missing\.test\.ts:\d+.*lacks WGSL's readonly_and/s,
  );
});
