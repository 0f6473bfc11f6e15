/** What a library built on isokernel might export with no annotations. tsc must be able to name each type. */
import * as iso from 'isokernel';
import { array, atomic, f32, u32, vec } from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { wgsl, wgslModule } from 'isokernel/inline';
import * as kernels from 'isokernel/kernels';
import { check, tune } from 'isokernel/laws';

export const particle = iso.struct({ position: vec(2, f32), mass: f32 });
export const bindings = {
  scale: iso.uniform(f32),
  particles: iso.input(array(particle)),
  several: iso.output(array(f32), { count: 2 }),
  total: iso.inout(atomic(u32), { label: 'total' }),
  image: iso.sampledTexture(f32),
  canvas: iso.storageTexture('rgba8unorm'),
  filter: iso.sampler(),
};
export const counter = iso.kernel({ workgroup: [1], bindings }, ({ total }) => total.atomicAdd(1));
export const square = iso.fn({ parameters: [f32], result: f32 }, (x) => x.mul(x));
export const wait = iso.procedure({ parameters: [] }, () => iso.barrier());
export const [real, helpers, one] = [wgsl(f32), wgslModule('fn f(p: ptr<function, u32>) {}'), iso.literal(1)];
export const bump = helpers.procedure('f', { parameters: [{ pointer: u32 }] });
export const parts = (own: iso.Ref<typeof particle>) =>
  [own, own.position, own.load(), iso.make(particle).mass] as const;

export function* staged(x: iso.Exp<'f32'>) {
  const tile = yield* iso.workgroupMemory(array(f32, 64));
  yield* tile.at(iso.localIndex).store(x);
  return { tile, cursor: yield* iso.pointer(tile), team: iso.splitSubgroup(4) };
}

export function* allocated(device: iso.Device) {
  return { buffer: yield* device.zeros(array(f32), 1), usage: yield* device.memoryUsage(), handle: device.handle };
}

export const ones = iso.family({
  name: 'ones',
  shape: { n: {} },
  tiling: { size: [32, 64] },
  buffers: ({ n }) => ({
    x: { input: array(f32), length: 1, values: ({ random }) => [random()] },
    y: { output: array(f32), length: n },
  }),
  program: (_, { y }) => y.write(new Float32Array(y.length).fill(1)),
});

export const mapped = iso.elements(Float32Array.of(1)).map((x) => x.exp());
export const computed = iso.compute(readWgsl(''), []);
export const settle = (device: iso.Device) => device.flush();
export const families = {
  general: [kernels.matmul.family, kernels.tensorMatmul.family, kernels.reduce.family, kernels.sort.family],
  attention: [kernels.attention.family, kernels.cachedAttention.family],
  rows: [kernels.softmax.family, kernels.rmsNorm.family, kernels.layerNorm.family],
  others: [
    kernels.matvec.family,
    kernels.embed.family,
    kernels.rope.family,
    kernels.gelu.family,
    kernels.swiglu.family,
  ],
} as const;
export const tilings = (
  scan: kernels.ScanOptions<'f32', 'f32'>,
  sort: kernels.SortOptions,
  transpose: kernels.TransposeOptions,
  reduce: kernels.AxisOptions,
) => [scan.tiling, sort.tiling, transpose.tiling, reduce.tiling] as const;
export const forwarded = (executor: iso.Executor, command: iso.GpuF) => executor.execute(command);
export const ranged = ({ range }: iso.DeviceBuffer) => [range, range.buffer] as const;
export const stepped = (...args: Parameters<typeof iso.softmaxStep>) => [args[0], iso.softmaxStep(...args)] as const;
export async function reported() {
  const { coverage, tilings, laws, failures, winners } = await tune(ones);
  return { coverage, tilings, laws, winners, difference: failures[0]?.difference };
}
export const checked = () => check(ones);
export const fastest = async () => (await tune(ones)).winner;
