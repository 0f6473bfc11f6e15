import {
  array,
  type ArrayType,
  atomic,
  bool,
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
import { wgsl } from 'isokernel/inline';

const vec2 = vec(2, f32);
const bodies = array(struct({ position: vec2, velocity: vec2 }));
const timeStep = 0.004;

/** Every body pulls on every other, with a total mass of 1. */
const attract = kernel(
  { name: 'attract', workgroup: [64], bindings: { now: input(bodies), next: output(bodies) } },
  function* ({ now, next }) {
    const i = globalId.x;
    yield* when(i.ge(now.length), returnEarly());
    const { position, velocity } = now.at(i);
    const pull = yield* fold(now.length, make(vec2), (sum, j) => {
      const toward = wgsl(vec2)`${now.at(j).position} - ${position}`;
      const softened = wgsl(f32)`dot(${toward}, ${toward}) + 0.02`;
      return wgsl(vec2)`${sum} + ${toward} * (inverseSqrt(${softened}) / ${softened})`;
    });
    const nextVelocity = wgsl(vec2)`${velocity} + ${pull} * ${timeStep} / f32(${now.length})`;
    yield* next.at(i).velocity.store(nextVelocity);
    yield* next.at(i).position.store(wgsl(vec2)`${position} + ${nextVelocity} * ${timeStep}`);
  },
);

const plot = (side: number) =>
  kernel(
    { name: 'plot', workgroup: [64], bindings: { now: input(bodies), pixels: inout(array(atomic(u32))) } },
    function* ({ now, pixels }) {
      yield* when(globalId.x.ge(now.length), returnEarly());
      const { position } = now.at(globalId.x);
      const { x, y } = wgsl(vec(2, u32))`vec2u((${position} + 1) * ${side / 2})`;
      const pixel = pixels.at(wgsl(u32)`${y} * ${side} + ${x}`);
      yield* when(wgsl(bool)`all(abs(${position}) < vec2(0.99))`, pixel.atomicOr(0xffffe0a0));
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
