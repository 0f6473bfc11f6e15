import { array, f32, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { gatedLinear, linear, qkv, ropeTable } from 'isokernel/kernels';
import { describe, expect, test } from 'vitest';
import { useContext } from '../host/support.js';

const { errorOf, resultOf } = useContext(cpu());

/** Buffers of ones by these names, each with room for any use below. */
function* buffersOf(device, names: string) {
  const buffers = {};
  for (const name of names.split(' ')) buffers[name] = yield* device.buffer(array(f32), new Float32Array(128).fill(1));
  return buffers;
}

describe.each([1, 20])('with %i tokens', (n) => {
  function* attend(device, change) {
    const positions = yield* device.buffer(
      array(u32),
      Uint32Array.from({ length: n }, (_, i) => i),
    );
    const turns = yield* device.buffer(array(f32), ropeTable({ capacity: n, rotated: 2 }));
    const own = yield* buffersOf(device, 'wq wk wv x q k v');
    const shape = { width: 2, heads: 1, kvHeads: 1, headSize: 2, capacity: n, n };
    yield* qkv(device, { ...own, positions, turns, ...change(own) }, shape);
    return yield* own.k.read();
  }

  test.each([
    ['v', 'k', 'written as "k" and written as "v"'],
    ['q', 'k', 'written as "q" and written as "k"'],
    ['q', 'x', 'written as "q" and read as "x"'],
  ])("qkv's %s may not be its %s", async (name, other, message) => {
    const error = await errorOf((device) => attend(device, (own) => ({ [name]: own[other] })));
    expect(error).toMatchObject({ tag: 'aliasing', message: expect.stringContaining(message) });
  });

  test('keys and values may be two parts of one buffer', async () => {
    const cache = await resultOf((device) => attend(device, ({ k }) => ({ k: k.slice(0, 64), v: k.slice(64) })));
    expect([cache[0], cache[64]]).toEqual([2, 2]);
  });

  test.each([
    ['linear', linear, 'w x', 'x'],
    ['linear', linear, 'w x bias', 'bias'],
    ['gatedLinear', gatedLinear, 'gate up x', 'up'],
  ])('%s may not write to an input', async (_, call, names, input) => {
    const error = await errorOf(function* (device) {
      const own = yield* buffersOf(device, names);
      yield* call(device, { ...own, y: own[input] }, { m: 2, k: 2, n });
    });
    expect(error.tag).toBe('aliasing');
  });
});
