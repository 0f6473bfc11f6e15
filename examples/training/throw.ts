/** Fits the starting velocity of a ball, so that after 200 steps under gravity and air drag it is at a target. */
import { array, elements, f32, Gpu, type GpuBlock, inout, kernel, vec } from 'isokernel';
import { checkpoint, grad } from 'isokernel/grad';
import { wgsl } from 'isokernel/inline';

const [dt, drag, gravity] = [0.01, 0.05, 9.81];
const points = array(vec(2, f32));
const point = wgsl(vec(2, f32));

const fly = kernel(
  { name: 'fly', workgroup: [1], bindings: { position: inout(points), velocity: inout(points) } },
  function* ({ position, velocity }) {
    const before = yield* velocity.at(0).load();
    const after = point`${before} - ${dt} * (${drag} * length(${before}) * ${before} + vec2f(0, ${gravity}))`;
    yield* velocity.at(0).store(after);
    yield* position.at(0).addAssign(after.mul(dt));
  },
);

/** Gives the velocity that gradient descent finds, and by how much the last throw before it missed. */
export const aim = ([x, y]: readonly [number, number], throws: number): Gpu<{ velocity: number[]; miss: number }> =>
  Gpu.withDevice(function* (device) {
    const [start, gradient] = [yield* device.buffer(points, [[1, 1]]), yield* device.zeros(points, 1)];
    const loss = yield* device.zeros(array(f32), 1);

    function* flight(): GpuBlock<void> {
      const [position, velocity] = [yield* device.zeros(points, 1), yield* device.zeros(points, 1)];
      yield* start.copyTo(velocity);
      // Ten checkpoints of twenty steps keep about 30 states, and not 200.
      for (let part = 0; part < 10; part++)
        yield* checkpoint(function* () {
          for (let step = 0; step < 20; step++) yield* device.dispatch(fly, { position, velocity }, { workgroups: 1 });
        });
      yield* elements(position)
        .map((end) => wgsl(f32)`dot(${end} - vec2f(${x}, ${y}), ${end} - vec2f(${x}, ${y}))`)
        .into(device, loss);
    }
    const descend = yield* device.record(function* () {
      yield* grad(device, flight, { loss, by: [[start, gradient]] });
      const next = yield* elements(start)
        .zip(gradient, (own, slope) => own.sub(slope.mul(0.2)))
        .toBuffer(device);
      yield* next.copyTo(start);
    });

    for (let count = 0; count < throws; count++) yield* descend.replay();
    const [[velocity = []], [square = NaN]] = [yield* start.read(), yield* loss.read()];
    return { velocity: [...velocity], miss: Math.sqrt(square) };
  });
