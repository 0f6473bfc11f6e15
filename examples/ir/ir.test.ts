import { runInNewContext } from 'node:vm';
import {
  array,
  bindingsOf,
  breakOut,
  choose,
  compute,
  f32,
  fn,
  fold,
  forRange,
  globalId,
  gpuError,
  input,
  type Kernel,
  kernel,
  make,
  output,
  run,
  u32,
  when,
  barrier,
} from 'isokernel';
import { dawn } from 'isokernel/dawn';
import { type Driver, executorOf, portableLimits, rewrite, walkKernel, type Work } from 'isokernel/ir';
import { check } from 'isokernel/laws';
import { describe, expect, test } from 'vitest';
import { count } from './count.js';
import { printJavaScript } from './javascript.js';
import { after, shifts } from './shifts.js';

const floats = { x: input(array(f32)), y: output(array(f32)) };
const words = { x: input(array(u32)), y: output(array(u32)) };
const brief = { cases: 8, seed: 1, shape: { n: { max: 40 } } };

test('a count follows loops and calls', () => {
  const square = fn({ parameters: [f32], result: f32 }, (value) => value.mul(value));
  const sums = kernel({ workgroup: [8], bindings: floats }, function* ({ x, y }) {
    const sum = yield* fold(10, make(f32, 0), (sum, i) => sum.add(square(x.at(i))));
    yield* forRange(y.length, (i) => y.at(i).store(sum));
  });
  expect(count(sums, 3)).toEqual({ operations: 20, bytes: 10 * 4 + 3 * 4 });
});

describe('a pass', () => {
  const mixing = kernel({ workgroup: [8], bindings: words }, ({ x, y }) =>
    when(globalId.x.lt(y.length), function* () {
      const mixed = yield* fold(3, x.at(globalId.x), (word) => word.mul(8).add(word.div(4)).add(word.rem(3)).rem(1024));
      yield* y.at(globalId.x).store(mixed);
    }),
  );

  test('rewrites what it names, and keeps the laws', async () => {
    const operators: string[] = [];
    walkKernel(shifts(mixing), (each) => each.kind === 'apply' && operators.push(each.op));
    expect(operators).toEqual(['lt', 'shl', 'shr', 'add', 'rem', 'add', 'and']);
    const report = await check(mixing, { ...brief, on: [after(shifts, dawn())] });
    expect(report).toMatchObject({ ok: true });
    expect(report.laws.device.passed).toBeGreaterThan(0);
  });

  test('that is wrong disagrees with the evaluator', async () => {
    const wrong = (source: Kernel) =>
      rewrite(source, (each, emit) =>
        each.kind === 'apply' && each.op === 'div' ? emit.apply('shr', ...each.args) : undefined,
      );
    expect((await check(mixing, { ...brief, on: [after(wrong, dawn())] })).failures).toMatchObject([{ law: 'device' }]);
  });
});

describe('a back end around the printer', () => {
  interface Own {
    buffer: Uint8Array;
    texture: never;
    pipeline: { kernel: Kernel; invoke: (...args: unknown[]) => void };
    recording: readonly Work<Own>[];
  }
  const bytesOf = ({ buffer, offset, size }) => buffer.subarray(offset, offset + size);

  function perform(work: Work<Own>) {
    if (work.tag === 'copy') return bytesOf(work.to).set(bytesOf(work.from));
    if (work.tag === 'clear') return bytesOf(work.range).fill(0);
    const { kernel, invoke } = work.pipeline;
    const arrays = bindingsOf(kernel).map(({ type }, i) => {
      const { buffer, byteOffset, length } = bytesOf(work.bindings[i]);
      return new (type.element === 'f32' ? Float32Array : Uint32Array)(buffer, byteOffset, length / 4);
    });
    for (let x = 0; x < work.workgroups[0] * kernel.workgroup[0]; x++) invoke([x, 0, 0], ...arrays);
  }

  const noTextures = () => {
    throw gpuError('unsupported', 'This back end has no textures.');
  };
  const abilities = {
    limits: portableLimits,
    f16: false,
    matrices: [],
    asyncCopy: false,
    forwardProgress: false,
    software: true,
  };
  const driver: Driver<Own> = {
    info: { backend: 'javascript', name: 'JavaScript', driver: '1', abilities },
    newBuffer: (size) => new Uint8Array(size),
    writeBuffer: (buffer, offset, bytes) => buffer.set(bytes, offset),
    readBuffer: (buffer, offset, size) => buffer.slice(offset, offset + size),
    load: (kernel) => ({ kernel, invoke: runInNewContext(printJavaScript(kernel)) }),
    run: (work) => void perform(work),
    record: (work) => work,
    replay: (recording) => recording.forEach(perform),
    time: (recording) => (recording.forEach(perform), 0),
    newTexture: noTextures,
    writeTexture: noTextures,
    readTexture: noTextures,
    freeTexture() {},
    freeBuffer() {},
    freeRecording() {},
    flush() {},
    close() {},
  };
  const javascript = executorOf('javascript', () => driver);

  test('keeps the laws, with values that change places and a pass that breaks out', async () => {
    const swapping = kernel({ workgroup: [8], bindings: words }, ({ x, y }) =>
      when(globalId.x.lt(y.length), function* () {
        const [a, b] = yield* fold(globalId.x, [make(u32, 1), make(u32, 2)], function* ([a, b], i) {
          yield* when(i.eq(5), breakOut());
          return yield* choose(a.lt(b), [b.mul(x.at(i)), a], [b, a.add(3)]);
        });
        yield* y.at(globalId.x).store(a.mul(7).sub(b));
      }),
    );
    const report = await check(swapping, { ...brief, on: [javascript] });
    expect(report).toMatchObject({ ok: true });
    expect(report.laws.device.passed).toBeGreaterThan(0);
  });

  test('gets validation and the checker from executorOf, and may refuse a statement', async () => {
    const failureOf = async (body) =>
      (await run(javascript)(compute(kernel({ workgroup: [8], bindings: floats }, body), { x: [1], y: 1 }))()).left;
    expect(await failureOf(({ y }) => y.at(0).store(globalId.x))).toMatchObject({ tag: 'refused' });
    const waiting = function* ({ y }) {
      yield* barrier();
      yield* y.at(globalId.x).store(1);
    };
    expect((await failureOf(waiting)).message).toMatch('The JavaScript printer has no barrier');
  });
});
