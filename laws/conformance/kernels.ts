/** The suite's kernels, each beside what it means in plain TypeScript. They are built on first use. */
import { memoised } from '../../src/family/memo.js';
import type { Abilities } from '../../src/ir/abilities.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { inout, input, sampledTexture, uniform } from '../../src/shader/bindings.js';
import { choose, when } from '../../src/shader/statements/control.js';
import { globalId, localIndex, workgroupCount, workgroupId } from '../../src/shader/expressions/ids.js';
import { kernel } from '../../src/shader/kernel.js';
import { make } from '../../src/shader/expressions/make.js';
import { Shader } from '../../src/shader/program.js';
import { array } from '../../src/types/type.js';

const size = 8;

/** Its result shows the order of dispatches, the length of each binding, and the grid. */
export const mix = /* @__PURE__ */ memoised(() =>
  kernel(
    {
      name: 'mix',
      workgroup: [size],
      bindings: { factor: uniform('u32'), source: input(array('u32')), target: inout(array('u32')) },
    },
    function* ({ factor, source, target }) {
      const group = workgroupId.z.mul(workgroupCount.y).add(workgroupId.y).mul(workgroupCount.x).add(workgroupId.x);
      const i = group.mul(size).add(localIndex);
      const addend = yield* choose(i.lt(source.length), source.at(i), source.length);
      yield* when(
        i.lt(target.length),
        target.at(i).update((old) => old.mul(3).add(factor).add(addend)),
      );
    },
  ),
);

export function mixInto(target: Uint32Array, source: Uint32Array, factor: number, grid: readonly number[]): void {
  const invocations = grid.reduce((product, count) => product * count, size);
  target.subarray(0, invocations).forEach((old, i) => (target[i] = old * 3 + factor + (source[i] ?? source.length)));
}

/** Copies a texture's texels, row by row, to the start of a buffer. */
export const fetch = /* @__PURE__ */ memoised(() =>
  kernel(
    { name: 'fetch', workgroup: [size], bindings: { texture: sampledTexture('u32'), target: inout(array('u32')) } },
    ({ texture, target }) => {
      const [i, { x: width, y: height }] = [globalId.x, texture.size];
      const texel = texture.at(make('vec2<u32>', i.rem(width), i.div(width)));
      return when(i.lt(target.length.min(width.mul(height))), target.at(i).store(texel.x));
    },
  ),
);

export const fetchWorkgroups = (length: number): number => Math.ceil(length / size);

/** A kernel whose workgroup is too large for the device. */
export const oversized = ({ limits }: Abilities): Kernel =>
  kernel({ name: 'oversized', workgroup: [limits.invocations + 1], bindings: {} }, () => Shader.of(undefined));
