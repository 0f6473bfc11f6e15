import {
  array,
  f32,
  globalId,
  input,
  kernel,
  localIndex,
  make,
  output,
  subgroupSize,
  u32,
  when,
  workgroupMemory,
} from 'isokernel';
import { FACTOR } from './settings.js';

console.log('a module may print');

export const scale = kernel(
  { workgroup: [8], bindings: { x: input(array(f32)), y: output(array(f32)) } },
  function* ({ x, y }) {
    const i = globalId.x;
    yield* when(i.lt(y.length), y.at(i).store(x.at(i).mul(FACTOR)));
  },
);

export const racy = kernel({ workgroup: [8], bindings: { y: output(array(u32)) } }, function* ({ y }) {
  const tile = yield* workgroupMemory(array(u32, 8));
  yield* tile.at(localIndex).store(globalId.x);
  const neighbour = yield* tile.at(make(u32, 7).sub(localIndex)).load(); // the race
  yield* when(globalId.x.lt(y.length), y.at(globalId.x).store(neighbour));
});

export const lanes = kernel({ workgroup: [128], bindings: { y: output(array(u32, 1)) } }, function* ({ y }) {
  yield* when(localIndex.eq(0), y.at(0).store(subgroupSize));
});
