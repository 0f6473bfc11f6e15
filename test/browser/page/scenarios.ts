/** What the tests run inside the browser, as an application would. */
import {
  array,
  elements,
  f32,
  globalId,
  Gpu,
  inout,
  kernel,
  localIndex,
  openContext,
  run,
  runPromise,
  u32,
  vec,
} from 'isokernel';
import { browser, drawPixels } from 'isokernel/browser';
import { cpu } from 'isokernel/cpu';
import { check, conformance } from 'isokernel/laws';
import { sanitizer } from 'isokernel/sanitize';
import { trace } from 'isokernel/trace';
import { printWgsl } from 'isokernel/wgsl';
import { add } from '../../../examples/vector-add/add.js';
import { bufferOf, dispatch, racy, shader, wordsOf } from '../../sanitize/support.js';

type Canvas = HTMLCanvasElement | OffscreenCanvas;

const tagOf = (outcome: { _tag: 'Left'; left: { tag: string } } | { _tag: 'Right' }) =>
  outcome._tag === 'Left' ? outcome.left.tag : 'fine';

const scenarios: Record<string, (canvas: Canvas) => Promise<unknown>> = {
  async sanitize(canvas) {
    const checks = sanitizer();
    const device = await (await checks.wrap(navigator.gpu).requestAdapter())!.requestDevice();
    device.pushErrorScope('validation');
    const context = canvas.getContext('webgpu') as GPUCanvasContext;
    context.configure({
      device,
      format: 'rgba8unorm',
      usage: GPUTextureUsage.RENDER_ATTACHMENT | GPUTextureUsage.STORAGE_BINDING,
    });
    const [encoder, view] = [device.createCommandEncoder(), context.getCurrentTexture().createView()];
    encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: 'clear', storeOp: 'store' }] }).end();
    device.queue.submit([encoder.finish()]);
    const out = bufferOf(device, 16);
    const declarations = '@group(0) @binding(1) var canvas: texture_storage_2d<rgba8unorm, write>;';
    dispatch(
      device,
      shader('out[i] = i * i; if i == 0 { textureStore(canvas, vec2(0), vec4(1.0)); }', { declarations }),
      [out, view],
    );
    const words = await wordsOf(device, out);
    dispatch(device, racy, [out]);
    const { findings, dispatches } = await checks.report();
    const found = findings.map(({ kind, line, dispatchedAt }) => [
      kind,
      line,
      /^http:.*\.js:\d+:\d+$/.test(dispatchedAt!),
    ]);
    return [words, await device.popErrorScope(), found, dispatches.whole, dispatches.compared];
  },
  async draw(canvas) {
    const traced = trace(browser());
    const context = await openContext(traced);
    await context.runPromise(function* (device) {
      const colours = [
        [1, 0, 0, 1],
        [0, 1, 0, 1],
        [0, 0, 1, 0],
        [0.2, 0.4, 0.6, 1],
        [2, -1, 1, 1],
        [0, 0, 0, 1],
      ];
      const pixels = yield* device.zeros(array(vec(4, f32)), 32);
      yield* pixels.slice(16, 22).write(colours);
      yield* drawPixels(device, pixels.slice(16, 22), canvas);
    });
    return { reads: traced.counts.ReadBuffer ?? 0 };
  },

  async misuse(canvas) {
    const context = await openContext(browser());
    const drawing = (type: typeof u32, length: number, target: Canvas, on = context) =>
      on.run((device) =>
        Gpu.flatMap((pixels: never) => drawPixels(device, pixels, target))(device.zeros(array(type), length) as never),
      )();
    const taken = new OffscreenCanvas(3, 2);
    taken.getContext('2d');
    const outcomes = [
      await drawing(u32, 5, canvas),
      await drawing(f32 as never, 6, canvas),
      await drawing(u32, 6, taken),
      await drawing(u32, 6, canvas, await openContext(cpu())),
      await run(browser())(Gpu.withDevice(() => Gpu.of(0), { ordinal: 1 }))(),
      await drawing(u32, 6, canvas),
    ];
    return outcomes.map(tagOf);
  },

  async adopt() {
    // The printer holds the lowerings that the driver loads on demand, and a bundler must not deadlock on that.
    if (printWgsl(add)._tag === 'Left') throw new Error('The kernel was refused.');
    const native = await (await navigator.gpu.requestAdapter())!.requestDevice();
    const theirs = native.createBuffer({
      size: 8,
      usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST,
    });
    native.queue.writeBuffer(theirs, 0, Float32Array.of(1.5, 2.5));
    const doubled = Gpu.withDevice(function* (device) {
      // This device has no f16, so the passes that emulate it are loaded.
      return [
        ...(yield* elements(yield* device.adopt(array(f32), theirs))
          .map((x) => x.to('f16').mul(2))
          .read({ device })),
      ];
    });
    return [
      await runPromise(browser({ device: native }), doubled),
      await runPromise(browser({ device: native }), doubled),
    ];
  },

  async laws() {
    const racy = kernel({ workgroup: [4], bindings: { y: inout(array(u32)) } }, ({ y }) =>
      y.at(globalId.x.div(4)).store(localIndex),
    );
    const [right, wrong] = [
      await check(add, { seed: 1, cases: 4 }),
      await check(racy, { seed: 1, cases: 4, on: [], shape: { n: { min: 4 } } }),
    ];
    return {
      // A string handed to a timer is evaluated, which the policy must refuse.
      evalAllowed: setTimeout('0' as never) !== 0,
      right: [right.ok, right.devices.map(({ backend }) => backend), right.laws.device.passed > 0],
      wrong: [wrong.ok, wrong.failures[0]?.findings[0]?.kind],
    };
  },

  conformance: async () => (await conformance(browser(), { seed: 1, cases: 15 })).failure ?? 'conforms',
};

export const perform = (name: string, canvas: Canvas) => scenarios[name]!(canvas).then(JSON.stringify, String);
