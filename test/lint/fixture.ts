/** Linted by rules.test.ts: each line that a rule must report ends with the id of its message. */
import { array, barrier, discard, type Exp, f32, forRange, globalId, Gpu, kernel, make, output } from 'isokernel';
import { print, Shader, unroll, when } from 'isokernel';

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
  void out.at(9).store(1); // voided
  discard(out.at(9).store(1));
  [3, 4].forEach((i) => out.at(i).store(1)); // each
  globalId.x.add(1);
  new Free();
});

export const host = Gpu.withDevice(function* (device) {
  const buffer = yield* device.buffer(array(f32), [1]);
  buffer.write([2]); // dropped
  return yield* buffer.read();
});

export const forgetful = Gpu.withDevice(function* (device) {
  const buffer = yield* device.buffer(array(f32), [1]);
  yield* Gpu.fromPromise(async () => {
    await buffer.clear(); // awaited
  });
  return buffer.read(); // returned
});

export const staged: () => Shader<Shader<void>> = () =>
  Shader.gen(function* () {
    return barrier();
  });

export function* operators(a: Exp<'bool'>, b: Exp<'bool'>, x: Exp<'f32'>, maybe?: Exp<'bool'>) {
  yield* when(a && b, barrier()); // tested
  yield* when(a || b, barrier()); // tested
  if (a) yield* barrier(); // tested
  while (b) yield* barrier(); // tested
  discard(a ? x : x.neg()); // tested
  discard(!a); // tested
  discard(x < x.neg()); // computed
  discard(`${x}`); // computed
  if (maybe && a !== b) yield* when(maybe ?? a, print`${x}`);
  yield* when(maybe || a, barrier());
}

export function* assignments(a: Exp<'bool'>) {
  let sum = make(f32, 0);
  let passes = 0;
  const kept = { last: sum, all: [sum], name: '' };
  yield* when(a, function* () {
    sum = sum.add(1); // assigned
    kept.last = sum; // assigned
    kept.name = 'host';
  });
  yield* forRange(4, function* () {
    passes++; // assigned
    kept.all.push(sum); // assigned
    let own = sum;
    yield* unroll(2, function* () {
      own = own.add(passes);
    });
  });
}

export function* generators() {
  const once = twice();
  yield* once;
  const steps = twice();
  yield* steps;
  yield* steps; // reused
  const looped = twice();
  yield* unroll(2, () => looped); // reused
}
