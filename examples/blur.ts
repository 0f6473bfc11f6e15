import { f32, globalId, Gpu, kernel, sampledTexture, sampler, storageTexture, vec, when } from 'isokernel';
import { wgsl } from 'isokernel/inline';

/** A 3 by 3 Gaussian in four samples: each lies on a corner of the texel, where the sampler averages four. */
const gaussian = kernel(
  {
    name: 'gaussian',
    workgroup: [8, 8],
    bindings: { source: sampledTexture(f32), linear: sampler(), target: storageTexture('rgba8unorm') },
  },
  function* ({ source, linear, target }) {
    const at = globalId.swizzle('xy');
    const corner = (x: number, y: number) =>
      source.sample(linear, wgsl(vec(2, f32))`(vec2f(${at}) + vec2f(${x}, ${y})) / vec2f(${source.size})`);
    const mean = wgsl(vec(4, f32))`(${corner(0, 0)} + ${corner(1, 0)} + ${corner(0, 1)} + ${corner(1, 1)}) / 4`;
    yield* when(at.lt(target.size).all(), target.store(at, mean));
  },
);

/** Blurs RGBA bytes, such as an `ImageData`'s. */
export const blur = (image: { width: number; height: number; data: ArrayBufferView }): Gpu<Uint8Array> =>
  Gpu.withDevice(function* (device) {
    const { width, height, data } = image;
    const source = yield* device.texture({ width, height, format: 'rgba8unorm' });
    const target = yield* device.texture({ width, height, format: 'rgba8unorm' });
    yield* source.writeBytes(data);
    const linear = { filter: 'linear', address: 'clamp-to-edge' } as const;
    yield* device.dispatch(gaussian, { source, linear, target }, { invocations: [width, height] });
    return yield* target.readBytes();
  });
