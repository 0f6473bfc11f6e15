import {
  array,
  atomic,
  barrier,
  commitCopies,
  copyAsync,
  f16,
  f32,
  fragment,
  inout,
  input,
  kernel,
  loadFragment,
  localIndex,
  make,
  output,
  storeFragment,
  struct,
  table,
  u32,
  uniform,
  unroll,
  variable,
  waitCopies,
  workgroupMemory,
} from 'isokernel';
import { expect, test } from 'vitest';
import { onEveryCard, range } from './cards.js';

const wild = [8, 9, 11, 64, 2 ** 30, 2 ** 30 + 1, 2 ** 31, 2 ** 32 - 8, 2 ** 32 - 1];
const [first, margin] = [range(8).map((at) => at + 1), Array(64).fill(77)];

onEveryCard(({ withDevice, compute }) => {
  /** Binds 8 elements between margins of the same buffer, and gives each invocation one wild index. */
  async function probe(type, body) {
    const bindings = {
      at: input(array(u32)),
      from: input(array(type)),
      to: inout(array(type)),
      out: output(array(u32)),
    };
    const source = kernel({ workgroup: [wild.length], bindings }, ({ at, out, ...rest }) =>
      body(at.at(localIndex), out.at(localIndex), rest),
    );
    const contents = [...margin, ...first, ...margin];
    const [after, out] = await withDevice(function* (device) {
      const [from, to] = [yield* device.buffer(array(type), contents), yield* device.buffer(array(type), contents)];
      const args = { at: yield* device.buffer(array(u32), wild), out: yield* device.zeros(array(u32), wild.length) };
      yield* device.dispatch(source, { ...args, from: from.slice(64, 72), to: to.slice(64, 72) }, { workgroups: 1 });
      return [[...(yield* to.read())], [...(yield* args.out.read())]];
    });
    expect(after).toEqual(contents);
    return out;
  }
  const zeros = wild.map(() => 0);

  test('loads past a binding give its last element, and stores are dropped', async () => {
    const seen = await probe(u32, function* (index, out, { from, to }) {
      yield* to.at(index).store(5);
      yield* to.wide(index, 4).store(make('vec4<u32>', 5));
      const bytes = index.max(32);
      yield* out.store(
        from
          .at(index)
          .add(from.wide(index, 4).w)
          .add(yield* to.at(index).load())
          .add(from.byte(bytes))
          .add(from.short(bytes)),
      );
    });
    expect(seen).toEqual(wild.map(() => 3 * 8));
  });

  test('atomics past a binding change nothing', async () => {
    const source = kernel(
      { workgroup: [wild.length], bindings: { at: input(array(u32)), to: inout(array(atomic(u32))) } },
      function* ({ at, to }) {
        const cell = to.at(at.at(localIndex));
        yield* cell.atomicStore(
          (yield* cell.atomicAdd(1)).add(yield* cell.atomicLoad()).add(yield* cell.atomicCompareExchange(0, 1)),
        );
      },
    );
    expect(await compute(source, { at: wild, to: first })).toEqual({ to: first });
  });

  test('a store whose index wraps back into bounds finds its element', async () => {
    const source = kernel(
      { workgroup: [wild.length], bindings: { at: input(array(u32)), to: inout(array(u32)) } },
      ({ at, to }) => unroll(2, (side) => to.at(at.at(localIndex).add(side === 0 ? 9 : 2 ** 32 - 9)).store(localIndex)),
    );
    expect(await compute(source, { at: wild, to: 8 })).toEqual({ to: [1, 7, 2, 0, 0, 0, 0, 0] });
  });

  test('a load whose index wraps back into bounds finds its element', async () => {
    const seen = await probe(u32, (index, out, { from }) =>
      out.store(from.at(index.add(9)).add(from.at(index.sub(9)).mul(10))),
    );
    expect(seen).toEqual([88, 18, 38, 88, 88, 88, 88, 82, 88]);
  });

  test('an async copy reads nothing past its binding, and writes nothing past its array', async () => {
    const seen = await probe(u32, function* (index, out, { from }) {
      const [tile, next] = [yield* workgroupMemory(array(u32, 36)), yield* workgroupMemory(array(u32, 32))];
      yield* copyAsync(tile.offset(localIndex.mul(4)), from.offset(index.min(2 ** 32 - 4)), { count: 4 });
      yield* copyAsync(tile.offset(index.clamp(36, 2 ** 32 - 4)), from, { count: 4 });
      yield* commitCopies();
      yield* waitCopies();
      yield* barrier();
      yield* out.store(
        (yield* tile.wide(localIndex.mul(4), 4).load()).dot(1).add(yield* next.at(localIndex.add(20)).load()),
      );
    });
    // What was not there is zeros, or on Turing the binding's last element.
    expect([0, 4 * 8]).toEqual(expect.arrayContaining(seen));
  });

  test.for([
    { type: u32, count: 4, length: 9 },
    { type: u32, count: 6, length: 7 },
    { type: f16, count: 8, length: 17 },
    { type: f16, count: 16, length: 26 },
  ])(
    'a copy of $count $type is not read whole where a buffer of $length ends inside it',
    async ({ type, count, length }) => {
      const bindings = { step: uniform(u32), from: input(array(type)), out: output(array(type)) };
      for (const [unchecked, isProved] of [
        [false, false],
        [false, true],
        [true, false],
        [true, true],
      ]) {
        const source = kernel({ workgroup: [4], bindings, unchecked }, function* ({ step, from, out }) {
          const tile = yield* workgroupMemory(array(type, 4 * count));
          const [own, start] = [localIndex.mul(count), localIndex.mul(isProved ? count : step)];
          const valid = start.max(length).sub(start);
          yield* copyAsync(tile.offset(own), from.offset(start), { count, valid });
          yield* commitCopies();
          yield* waitCopies();
          yield* unroll(count, function* (at) {
            yield* out.at(own.add(at)).store(yield* tile.at(own.add(at)).load());
          });
        });
        const values = range(length).map((at) => at + 1);
        const { out } = await compute(source, { step: count, from: values, out: 4 * count });
        expect(out).toEqual([...values, ...Array(4 * count - length).fill(0)]);
      }
    },
  );

  test('workgroup, local and constant arrays keep accesses inside themselves', async () => {
    const seen = await probe(u32, function* (index, out) {
      const arrays = [
        yield* workgroupMemory(array(u32, 8)),
        yield* variable(array(u32, 8)),
        yield* variable(array(u32, 40)),
      ];
      const neighbours = [yield* workgroupMemory(array(u32, 64)), yield* variable(array(u32, 64))];
      let sum = table(u32, Array(20).fill(0)).at(index);
      for (const each of arrays) yield* each.at(index.max(40)).store(5);
      yield* barrier();
      for (const each of [...arrays, ...neighbours]) sum = sum.add(yield* each.at(index).load());
      yield* out.store(sum);
    });
    expect(seen).toEqual(zeros);
  });

  test('empty bindings are never touched', async () => {
    const bindings = { from: input(array(f32)), to: inout(array(f32)), out: output(array(f32)) };
    const source = kernel({ workgroup: [4], bindings }, function* ({ from, to, out }) {
      yield* to.at(0).store(1);
      yield* out.at(localIndex).store(from.at(localIndex).add(from.wide(0, 2).x).add(1));
    });
    expect(await compute(source, { from: 0, to: 0, out: 4 })).toEqual({ to: [], out: [1, 1, 1, 1] });
  });

  test('a wide load is aligned where its array is not, and needs all its elements', async () => {
    const bindings = { from: input(struct({ head: u32, rest: array(u32) })), out: output(array(u32)) };
    const source = kernel({ workgroup: [2], bindings }, ({ from, out }) =>
      out.at(localIndex).store(from.field('rest').wide(localIndex.mul(4), 4).z),
    );
    const seen = (length) => compute(source, { from: { head: 9, rest: first.slice(0, length) }, out: 2 });
    expect([await seen(8), await seen(7), await seen(3)]).toEqual([{ out: [3, 7] }, { out: [3, 3] }, { out: [0, 0] }]);
  });

  test.for(wild)('fragments at index and stride %i stay inside their arrays', async (far) => {
    const bindings = { far: uniform(u32), from: input(array(f16)), to: inout(array(f16)) };
    const source = kernel({ workgroup: [32], bindings }, function* ({ far, from, to }) {
      const [type, tile] = [fragment('result', f16, 16, 8), yield* workgroupMemory(array(f16, 128))];
      const layout = { stride: far.mul(8) };
      yield* storeFragment(tile.offset(far), yield* loadFragment(type, from.offset(far), { stride: far }), layout);
      yield* barrier();
      yield* storeFragment(to.offset(far), yield* loadFragment(type, tile.offset(far.mul(8)), layout), layout);
    });
    expect(await compute(source, { far, from: 8, to: 8 })).toEqual({ to: Array(8).fill(0) });
  });
});
