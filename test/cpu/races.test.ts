import fc from 'fast-check';
import {
  array,
  atomic,
  barrier,
  f16,
  f32,
  forRange,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  localId,
  localIndex,
  make,
  output,
  runPromise,
  u32,
  variable,
  vec,
  when,
  whileLoop,
  workgroupId,
  workgroupMemory,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { describe, expect, test } from 'vitest';
import { dispatch, here, onWords, range, zeros } from './support.js';

describe('workgroup memory', () => {
  const [tile, side] = [4, 8];
  const lines = { refill: 0, read: 0 };
  const matmul = (guarded: boolean) =>
    kernel(
      { workgroup: [tile, tile], bindings: { a: input(array(f32)), c: output(array(f32)) } },
      function* ({ a, c }) {
        const rows = yield* workgroupMemory(array(array(f32, tile), tile), { label: 'rows' });
        const sum = yield* variable(f32);
        yield* forRange({ to: side, step: tile }, function* (start) {
          const source = a.at(localId.y.mul(side).add(start).add(localId.x));
          yield* ((lines.refill = here()), rows.at(localId.y).at(localId.x).store(source));
          yield* barrier();
          yield* forRange(tile, function* (k) {
            const term = yield* ((lines.read = here()), rows.at(localId.y).at(k).load());
            yield* sum.update((old) => old.add(term));
          });
          if (guarded) yield* barrier();
        });
        yield* c.at(localIndex).store(yield* sum.load());
      },
    );
  const values = { a: range(tile * side), c: zeros(tile * tile) };

  test('a tile refilled while others still read it is a race, with both lines and both invocations', async () => {
    const { findings } = await dispatch(matmul(false), values);
    expect(findings).toMatchObject([
      { kind: 'race', buffer: 'rows', index: 0, at: { line: lines.refill }, related: { line: lines.read } },
    ]);
    expect(findings[0]!.invocations!.map(({ local }) => local)).toEqual([
      [0, 0, 0],
      [1, 0, 0],
    ]);
    expect(findings[0]!.message).toMatch(/writes rows\[0\]\[0\].*reads it at .*races\.test\.ts.*no workgroup barrier/);
  });

  test('with the barrier it is right, and nothing is found', async () => {
    const { findings, buffers } = await dispatch(matmul(true), values);
    expect(findings).toEqual([]);
    expect(buffers.c).toEqual(range(16).map((i) => 28 + 64 * Math.floor(i / 4)));
  });

  test('a finding fails the program unless a handler takes it, or checks are off', async () => {
    const program = Gpu.withDevice(function* (device) {
      const [a, c] = [yield* device.buffer(array(f32), values.a), yield* device.zeros(array(f32), 16)];
      yield* device.dispatch(matmul(false), { a, c }, { workgroups: 1 });
    });
    await expect(runPromise(cpu(), program)).rejects.toMatchObject({ tag: 'finding', findings: [{ kind: 'race' }] });
    await expect(runPromise(cpu({ checks: false }), program)).resolves.toBeUndefined();
  });

  test('stores of the same bits are a warning, until one of them is read', async () => {
    const flag = (isRead: boolean) =>
      onWords(8, function* (out) {
        const changed = yield* workgroupMemory(u32);
        yield* changed.store(1);
        if (!isRead) yield* barrier();
        yield* when(localIndex.eq(7), function* () {
          yield* out.at(0).store(yield* changed.load());
        });
      });
    expect((await flag(false)).kinds).toEqual(['race warning']);
    expect((await flag(true)).kinds).toEqual(['race warning', 'race']);
  });

  test('neighbouring f16 do not race, but components of one vector do', async () => {
    const fill = (type, slot) =>
      onWords(4, function* (out) {
        yield* slot(yield* workgroupMemory(type)).store(localIndex.to(f16));
        yield* out.at(localIndex).store(1);
      });
    expect((await fill(array(f16, 4), (halves) => halves.at(localIndex))).kinds).toEqual([]);
    expect((await fill(vec(4, f16), (vector) => vector.at(localIndex))).kinds).toEqual(['race']);
  });
});

describe('storage memory', () => {
  test('a barrier does not span workgroups: both phases of an odd-even sort in one dispatch race', async () => {
    const sort = kernel({ workgroup: [4], bindings: { keys: inout(array(u32)) } }, function* ({ keys }) {
      for (const phase of [0, 1]) {
        const i = globalId.x.mul(2).add(phase);
        yield* when(i.add(1).lt(keys.length), function* () {
          const [left, right] = [yield* keys.at(i).load(), yield* keys.at(i.add(1)).load()];
          yield* keys.at(i).store(left.min(right));
          yield* keys.at(i.add(1)).store(left.max(right));
        });
        yield* barrier('storage');
      }
    });
    expect((await dispatch(sort, { keys: range(8).reverse() })).findings).toEqual([]);
    for (const seed of range(4)) {
      const { findings } = await dispatch(sort, { keys: range(16).reverse() }, { workgroups: 2, seed });
      expect(findings[0]).toMatchObject({ kind: 'race', buffer: 'keys', index: 8 });
      expect(findings[0]!.invocations!.map(({ workgroup }) => workgroup[0]).sort()).toEqual([0, 1]);
    }
  });

  /** Each workgroup waits for the one before, then adds its own number to what that one stored. */
  const chain = (barriers: readonly boolean[], waitsOnWorkgroups = true) =>
    kernel(
      { workgroup: [2], waitsOnWorkgroups, bindings: { ready: inout(array(atomic(u32))), sums: inout(array(u32)) } },
      function* ({ ready, sums }) {
        const id = workgroupId.x;
        yield* when(localIndex.eq(0).and(id.gt(0)), () =>
          whileLoop(
            function* () {
              return (yield* ready.at(id.sub(1)).atomicLoad()).eq(0);
            },
            function* () {},
          ),
        );
        if (barriers[0]) yield* barrier('storage');
        yield* when(localIndex.eq(1), function* () {
          const earlier = [id.max(1).sub(1), make(u32, 0)].map((other) => sums.at(other).load());
          yield* sums.at(id).store((yield* earlier[0]!).add(yield* earlier[1]!).add(id));
        });
        if (barriers[1]) yield* barrier('storage');
        yield* when(localIndex.eq(0), ready.at(id).atomicStore(1));
      },
    );
  const runChain = (source, seed: number) =>
    dispatch(source, { ready: zeros(12), sums: zeros(12) }, { workgroups: 12, seed });

  test('workgroups that wait for each other pass data through an atomic between two storage barriers', async () => {
    for (const seed of range(5)) {
      const { findings, buffers } = await runChain(chain([true, true]), seed);
      // They go by their own numbers and not by a ticket, which relies on the order of starting.
      expect(findings.filter(({ kind, warning }) => kind !== 'spin-wait' || !warning)).toEqual([]);
      expect(buffers.sums).toEqual(range(12).map((i) => (i * (i + 1)) / 2));
    }
    expect((await runChain(chain([false, true]), 0)).kinds).toContain('race');
    expect((await runChain(chain([true, false]), 0)).kinds).toContain('race');
  });

  test('the seed interleaves workgroups and invocations at atomics, and replays', async () => {
    const tickets = kernel(
      { workgroup: [2], bindings: { next: inout(array(atomic(u32))), order: output(array(u32)) } },
      ({ next, order }) =>
        forRange(8, function* () {
          yield* order.at(yield* next.at(0).atomicAdd(1)).store(globalId.x);
        }),
    );
    const orderOf = async (seed: number) => {
      const { buffers, findings } = await dispatch(tickets, { next: [0], order: zeros(48) }, { workgroups: 3, seed });
      expect(findings).toEqual([]);
      return buffers.order!;
    };
    const orders = await Promise.all(range(6).map(orderOf));
    expect(new Set(orders.map(String)).size).toBe(6);
    expect(await orderOf(3)).toEqual(orders[3]);
    for (const order of orders) expect(order.toSorted()).toEqual(range(48).map((i) => i >> 3));
    const switches = (order: number[]) => order.filter((id, i) => i > 0 && id >> 1 !== order[i - 1]! >> 1).length;
    expect(Math.max(...orders.map(switches))).toBeGreaterThan(2);
  });
});

test('a race is found exactly when comparing every pair of accesses finds one', async () => {
  const [size, subgroupSize, workgroups, cells] = [8, 4, 2, 3];
  const access = fc.record({
    writes: fc.boolean(),
    cell: fc.nat(cells - 1),
    who: fc.uniqueArray(fc.nat(size * workgroups - 1), { minLength: 1, maxLength: 4 }),
  });
  const step = fc.oneof(access, fc.constantFrom('workgroup', 'storage', 'subgroup'));
  const seen = new Set();
  await fc.assert(
    fc.asyncProperty(
      fc.array(step, { maxLength: 7 }),
      fc.constantFrom('workgroup', 'storage'),
      fc.nat(),
      async (steps, space, seed) => {
        const events = steps.flatMap((each, time) =>
          typeof each === 'string' ? [] : each.who.map((id) => ({ ...each, id, time })),
        );
        const verdicts = events.flatMap((a, i) =>
          events.slice(i + 1).map((b) => {
            if (a.cell !== b.cell || a.id === b.id || !(a.writes || b.writes)) return undefined;
            const together = (width: number) => Math.floor(a.id / width) === Math.floor(b.id / width);
            const between = steps.slice(a.time, b.time);
            if (!together(size)) return space === 'storage' ? 'race' : undefined;
            if (between.includes(space)) return undefined;
            if (space === 'workgroup' && together(subgroupSize) && between.includes('subgroup')) return undefined;
            return !a.writes && between.includes(space === 'storage' ? 'workgroup' : 'storage')
              ? 'race warning'
              : 'race';
          }),
        );
        const worst = (kinds) => ['race', 'race warning'].find((kind) => kinds.includes(kind));
        const body = function* (out) {
          const memory = space === 'storage' ? out : yield* workgroupMemory(array(u32, cells));
          for (const [time, each] of steps.entries()) {
            if (typeof each === 'string') yield* barrier(each);
            else {
              const chosen = each.who.map((id) => globalId.x.eq(id)).reduce((a, b) => a.or(b));
              const cell = memory.at(each.cell);
              yield* when(chosen, each.writes ? cell.store(globalId.x.add(100 * time + 1)) : cell.load());
            }
          }
        };
        seen.add(worst(verdicts));
        expect(worst((await onWords(size, body, { workgroups, subgroupSize, seed })).kinds)).toBe(worst(verdicts));
      },
    ),
    { numRuns: 1500 },
  );
  expect(seen.size).toBe(3);
});
