/// <reference types="vite/client" />
/** The shaders on offer, each with its case file. The page opens on the first. */
import type { Texts } from '../engine/protocol.js';
import mandelbrot from './mandelbrot.wgsl?raw';
import matmul from './matmul.wgsl?raw';
import rowSums from './row-sums.wgsl?raw';
import transpose from './transpose.wgsl?raw';
import { showCase } from '../engine/show-case.js';

export const examples: Readonly<Record<string, Texts>> = {
  'Transpose, with a race': {
    shader: transpose,
    case: showCase({
      workgroups: ['ceil(N / TILE)', 'ceil(N / TILE)'],
      sweep: { ROWS: [1, 2, 4], TILE: [4, 8, 16, 32] },
      buffers: { matrix: 'random:N * N', result: 'zeros:N * N' },
      outputs: ['result'],
    }),
  },
  'Matmul, wrong at some tilings': {
    shader: matmul,
    case: showCase({
      workgroups: ['ceil(N / SPAN / GROUP)', 'ceil(N / GROUP)'],
      sweep: { GROUP: [4, 8, 16], SPAN: [1, 2, 3, 4, 5] },
      buffers: { a: 'random:N * N', b: 'random:N * N', product: 'zeros:N * N' },
      outputs: ['product'],
    }),
  },
  'Row sums, for subgroups of 32': {
    shader: rowSums,
    case: showCase({
      workgroups: 64,
      sweep: { GROUP: [32, 64, 128] },
      buffers: { matrix: 'random:64 * COLUMNS', sums: 'zeros:64' },
    }),
  },
  'Mandelbrot, right everywhere': {
    shader: mandelbrot,
    case: showCase({
      workgroups: ['ceil(N / WIDTH)', 'ceil(N / HEIGHT)'],
      sweep: { HEIGHT: [1, 4, 8], WIDTH: [4, 8, 16, 32] },
      buffers: { steps: 'zeros:N * N' },
      outputs: ['steps'],
    }),
  },
};
