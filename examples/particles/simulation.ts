import {
  array,
  type ArrayType,
  atomic,
  type Device,
  type DeviceBuffer,
  f32,
  fold,
  globalId,
  Gpu,
  inout,
  input,
  kernel,
  make,
  output,
  type Recording,
  returnEarly,
  struct,
  u32,
  vec,
  when,
} from 'isokernel';

const vec2 = vec(2, f32);
const bodies = array(struct({ position: vec2, velocity: vec2 }));
const timeStep = 0.004;

/** Every body pulls on every other, with a total mass of 1. */
const attract = kernel(
  { name: 'attract', workgroup: [64], bindings: { now: input(bodies), next: output(bodies) } },
  function* ({ now, next }) {
    const i = globalId.x;
    yield* when(i.ge(now.length), returnEarly());
    const position = now.at(i).field('position');
    const pull = yield* fold(now.length, make(vec2), (sum, j) => {
      const toward = now.at(j).field('position').sub(position);
      const softened = toward.dot(toward).add(0.02);
      return sum.add(toward.mul(softened.inverseSqrt().div(softened)));
    });
    const velocity = now
      .at(i)
      .field('velocity')
      .add(pull.mul(timeStep).div(now.length.to(f32)));
    yield* next.at(i).store(make(bodies.element, { position: position.add(velocity.mul(timeStep)), velocity }));
  },
);

const plot = (side: number) =>
  kernel(
    { name: 'plot', workgroup: [64], bindings: { now: input(bodies), pixels: inout(array(atomic(u32))) } },
    function* ({ now, pixels }) {
      yield* when(globalId.x.ge(now.length), returnEarly());
      const position = now.at(globalId.x).field('position');
      const { x, y } = position
        .add(1)
        .mul(side / 2)
        .to(u32);
      yield* when(position.abs().lt(0.99).all(), pixels.at(y.mul(side).add(x)).atomicOr(0xffffe0a0));
    },
  );

const disc = (count: number) =>
  Array.from({ length: count }, (_, i) => {
    const [radius, angle] = [0.6 * Math.sqrt((i + 0.5) / count), i * Math.PI * (3 - Math.sqrt(5))];
    const [x, y] = [radius * Math.cos(angle), radius * Math.sin(angle)];
    return { position: [x, y], velocity: [-2 * y, 2 * x] };
  });

export interface Simulation {
  readonly state: DeviceBuffer<typeof bodies>;
  readonly pixels: DeviceBuffer<ArrayType<'u32'>>;
  /** One frame, interpreted once and replayed for ever. */
  readonly frame: Recording;
}

export const simulate = (device: Device, count: number, side: number): Gpu<Simulation> =>
  Gpu.gen(function* () {
    const state = yield* device.buffer(bodies, disc(count));
    const pixels = yield* device.zeros(array(u32), side * side);
    const frame = yield* device.record(function* () {
      const next = yield* device.zeros(bodies, count);
      yield* device.dispatch(attract, { now: state, next }, { invocations: count });
      yield* next.copyTo(state);
      yield* pixels.clear();
      yield* device.dispatch(plot(side), { now: state, pixels }, { invocations: count });
    });
    return { state, pixels, frame };
  });
