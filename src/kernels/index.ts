/** `isokernel/kernels`: the kernel library. Each kernel is a function that gives a `Gpu` program, with its `family`. */
export { matmul, type MatmulBuffers, type MatmulOptions } from './matmul/matmul.js';
export type { MatmulShape, MatmulTiling } from './matmul/tiling.js';
