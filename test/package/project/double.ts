/** A user's module. It is compiled with declarations, so the types of its exports must be ones that a user can name. */
import { array, f32, globalId, Gpu, inout, kernel, when } from 'isokernel';

export const double = kernel({ workgroup: [64], bindings: { x: inout(array(f32)) } }, ({ x }) =>
  when(
    globalId.x.lt(x.length),
    x.at(globalId.x).update((old) => old.mul(2)),
  ),
);

export const program = Gpu.withDevice(function* (device) {
  const x = yield* device.buffer(array(f32), [1, 2, 3]);
  yield* device.dispatch(double, { x }, { invocations: x.length });
  return (yield* x.read()).join();
});

// @ts-expect-error: internal members are not in the published types.
void globalId.term;
