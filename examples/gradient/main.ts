import { array, globalId, kernel, openContext, output, u32, uniform, vec, when } from 'isokernel';
import { browser, drawPixels } from 'isokernel/browser';
import { wgsl } from 'isokernel/inline';

const gradient = kernel(
  { name: 'gradient', workgroup: [8, 8], bindings: { size: uniform(vec(2, u32)), pixels: output(array(u32)) } },
  function* ({ size, pixels }) {
    const at = globalId.swizzle('xy');
    const colour = wgsl(u32)`pack4x8unorm(vec4f(vec2f(${at}) / vec2f(${size} - 1), 0.6, 1))`;
    yield* when(at.lt(size).all(), pixels.at(wgsl(u32)`${at.y} * ${size.x} + ${at.x}`).store(colour));
  },
);

const canvas = document.querySelector('canvas') as HTMLCanvasElement;
const size = [canvas.width, canvas.height] as const;

// A canvas may lose its picture with its device, so the context stays open for as long as the page.
const context = await openContext(browser());
await context.runPromise(function* (device) {
  const pixels = yield* device.zeros(array(u32), canvas.width * canvas.height);
  yield* device.dispatch(gradient, { size, pixels }, { invocations: size });
  yield* drawPixels(device, pixels, canvas);
});
canvas.dataset['state'] = 'drawn';
