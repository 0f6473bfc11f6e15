/** Linted by forgotten-yield.test.ts: each line that the rule must report ends with the id of its message. */
import { array, barrier, f32, globalId, Gpu, kernel, output, when } from 'isokernel';

class Free {
  ours = false;
}

function* twice() {
  yield* barrier();
  yield* barrier();
}

export const shader = kernel({ workgroup: [1], bindings: { out: output(array(f32)) } }, function* ({ out }) {
  yield* out.at(0).store(1);
  out.at(1).store(1); // dropped
  yield out.at(2).store(1); // bare
  twice(); // dropped
  yield* twice();
  [3, 4].map((i) => out.at(i).store(1)); // dropped
  yield* when(globalId.x.lt(1), () => {
    out.at(5).store(1); // dropped
    return out.at(6).store(1);
  });
  let kept = out.at(7).store(1);
  yield* kept;
  kept = out.at(8).store(1);
  yield* kept;
  void out.at(9).store(1);
  globalId.x.add(1);
  new Free();
});

export const host = Gpu.withDevice(function* (device) {
  const buffer = yield* device.buffer(array(f32), [1]);
  buffer.write([2]); // dropped
  return yield* buffer.read();
});
