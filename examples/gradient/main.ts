import { array, f32, globalId, kernel, make, openContext, output, u32, uniform, vec, when } from 'isokernel';
import { browser, drawPixels } from 'isokernel/browser';

const gradient = kernel(
  { name: 'gradient', workgroup: [8, 8], bindings: { size: uniform(vec(2, u32)), pixels: output(array(u32)) } },
  function* ({ size, pixels }) {
    const at = globalId.swizzle('xy');
    const colour = make(vec(4, f32), at.to(f32).div(size.sub(1).to(f32)), 0.6, 1);
    yield* when(at.lt(size).all(), pixels.at(at.y.mul(size.x).add(at.x)).store(colour.pack4x8unorm()));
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
