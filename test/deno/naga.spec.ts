/** Where wgpu, naga or Deno itself differs from Dawn in Node. */
import { spawnSync } from 'node:child_process';
import { either as E } from 'fp-ts';
import {
  array,
  compute,
  elements,
  f16,
  f32,
  input,
  kernel,
  localIndex,
  loop,
  make,
  openContext,
  output,
  procedure,
  returnEarly,
  u32,
  vec,
  when,
} from 'isokernel';
import { browser } from 'isokernel/browser';
import { readWgsl } from 'isokernel/formats';
import { afterAll, expect, test } from 'vitest';

const context = await openContext(browser());
afterAll(() => context.close());
const options = { grid: { workgroups: 1 }, device: context.device };

test('a struct with @align lies where the host put it in another, in a kernel and in text', async () => {
  const text = readWgsl(`
    struct Inner { @align(32) value: u32 }
    struct Outer { first: u32, inner: Inner, last: u32 }
    @group(0) @binding(0) var<storage> outer: Outer;
    @group(0) @binding(1) var<storage, read_write> out: vec2u;
    @compute @workgroup_size(1) fn main() { out = vec2u(outer.inner.value, outer.last); }`);
  const values = { outer: { first: 1, inner: { value: 2 }, last: 3 }, out: [0, 0] };
  for (const source of [text, E.toUnion(text.reading)])
    expect([...(await context.runPromise(compute(source, values, options))).out]).toEqual([2, 3]);
});

test('f16 has infinities, bitcasts, frexp, saturate and conversions with bool', async () => {
  const bindings = { xs: input(array(f16)), out: output(array(f32)) };
  const source = kernel({ workgroup: [1], bindings }, function* ({ xs, out }) {
    const x = xs.at(0);
    const results = [
      x.lt(Infinity).to(f16),
      make(vec(2, f16), x, 1).bitcast(u32).add(1).bitcast(vec(2, f16)).x,
      x.frexpFract(),
      x.frexpExp(),
      x.saturate(),
      x.to('bool'),
    ];
    for (const [i, result] of results.entries()) yield* out.at(i).store(result.to(f32));
  });
  const { out } = await context.runPromise(compute(source, { xs: [6], out: 6 }, options));
  expect([...out]).toEqual([1, 6 + 2 ** -8, 0.75, 3, 1, 1]);
});

test('a function may end in a loop, in a branch too', async () => {
  const source = kernel({ workgroup: [2], bindings: { out: output(array(u32)) } }, function* ({ out }) {
    const pick = procedure({ parameters: [u32], result: u32 }, function* (i) {
      yield* when(i.eq(0), loop(returnEarly(make(u32, 7))), loop(when(i.eq(1), returnEarly(make(u32, 8)))));
      return 0;
    });
    yield* out.at(localIndex).store(yield* pick(localIndex));
  });
  expect([...(await context.runPromise(compute(source, { out: 2 }, options))).out]).toEqual([7, 8]);
});

test("a compile error has naga's message, and leaves the device working", async () => {
  const broken = readWgsl('@compute @workgroup_size(1)\nfn main() { missing(); }');
  await expect(context.runPromise(context.device.dispatch(broken, [], options.grid))).rejects.toMatchObject({
    tag: 'compile',
    message: expect.stringMatching(/:2:.*no definition in scope.*missing/s),
  });
  const roots = elements(Float32Array.of(4)).map((x) => x.sqrt());
  expect([...(await context.runPromise(roots.read({ device: context.device })))]).toEqual([2]);
});

test('dawn() finds the cached driver under Deno, and leaves the streams as they were', () => {
  const unset = ['-u', 'VK_DRIVER_FILES', '-u', 'LD_LIBRARY_PATH'];
  const args = ['run', '--allow-all', '--no-lock', '--sloppy-imports', 'test/dawn/probe.ts'];
  const { stdout, stderr } = spawnSync('env', [...unset, process.execPath, ...args], { encoding: 'utf8' });
  expect({ stdout, stderr }).toEqual({ stdout: '{"values":[1,2,3]}\n', stderr: '' });
});
