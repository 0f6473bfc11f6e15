/** The activations of feed-forward layers: SwiGLU and GELU. Neither overflows inside, whatever its input. */
import {
  array,
  type Device,
  type Exp,
  f32,
  type Family,
  family,
  familyCall,
  globalId,
  Gpu,
  input,
  kernel,
  type Kernel,
  memoised,
  output,
  u32,
  uniform,
  when,
  withRule,
} from '../../index.js';
import { type Floats, refuse } from '../common/arguments.js';
import { componentsOf, type Packet, packet, packetType, type PacketWidth, widthFor } from '../common/packet.js';
import { flatFamily, type FlatTiling } from './flat.js';

/** The logistic function, with an exponent that is never positive. */
function sigmoid(x: Exp<'f32'>): Exp<'f32'> {
  const decay = x.abs().min(200).neg().exp();
  return x.ge(0).select(1, decay).div(decay.add(1));
}

export const silu = (x: Exp<'f32'>): Exp<'f32'> => x.mul(sigmoid(x));

const [SLOPE, CUBIC] = [Math.sqrt(2 / Math.PI), 0.044715];

/** `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which keeps its accuracy where it is small. Past 20 it is 0 or 1. */
const twiceInner = (near: Exp<'f32'>): Exp<'f32'> =>
  near
    .mul(near)
    .fma(2 * SLOPE * CUBIC, 2 * SLOPE)
    .mul(near);

const geluOf = (x: Exp<'f32'>): Exp<'f32'> => x.mul(sigmoid(twiceInner(x.clamp(-20, 20))));

/** The derivative of `x * sigmoid(u)`, where `lever` is `x * du/dx`. `sigmoid(-u)` is `1 - sigmoid(u)` without the cancellation. */
const gatedSlope = (u: Exp<'f32'>, lever: Exp<'f32'>): Exp<'f32'> => sigmoid(u).mul(lever.fma(sigmoid(u.neg()), 1));

const siluSlope = (x: Exp<'f32'>): Exp<'f32'> => gatedSlope(x, x.clamp(-200, 200));

function geluSlope(x: Exp<'f32'>): Exp<'f32'> {
  const near = x.clamp(-20, 20);
  return gatedSlope(
    twiceInner(near),
    near
      .mul(near)
      .fma(6 * SLOPE * CUBIC, 2 * SLOPE)
      .mul(near),
  );
}

const mapPacket = (value: Exp<Packet>, each: (x: Exp<'f32'>) => Exp<'f32'>): Exp<Packet> =>
  packet(componentsOf(value).map(each));

interface Plan extends FlatTiling {
  readonly width: PacketWidth;
}

const swigluKernel = memoised(({ invocations, width }: Plan) => {
  const packets = array(packetType(width));
  const bindings = { count: uniform(u32), gate: input(packets), up: input(packets), y: output(packets) };
  return kernel({ name: 'swiglu', workgroup: [invocations], bindings }, ({ count, gate, up, y }) => {
    const i = globalId.x;
    return when(i.lt(count), y.at(i).store(mapPacket(gate.at(i), silu).mul(up.at(i))));
  });
});

const geluKernel = memoised(({ invocations, width }: Plan) => {
  const packets = array(packetType(width));
  const bindings = { count: uniform(u32), x: input(packets), y: output(packets) };
  return kernel({ name: 'gelu', workgroup: [invocations], bindings }, ({ count, x, y }) =>
    when(globalId.x.lt(count), y.at(globalId.x).store(mapPacket(x.at(globalId.x), geluOf))),
  );
});

const swigluReverse = memoised(({ invocations, width }: Plan) => {
  const [read, written] = [input(array(packetType(width))), output(array(packetType(width)))];
  const bindings = { count: uniform(u32), gate: read, up: read, dy: read, dGate: written, dUp: written };
  return kernel({ name: 'swiglu_reverse', workgroup: [invocations], bindings }, ({ count, gate, up, dy, dGate, dUp }) =>
    when(globalId.x.lt(count), function* () {
      const i = globalId.x;
      yield* dGate.at(i).store(mapPacket(gate.at(i), siluSlope).mul(up.at(i)).mul(dy.at(i)));
      yield* dUp.at(i).store(mapPacket(gate.at(i), silu).mul(dy.at(i)));
    }),
  );
});

const geluReverse = memoised(({ invocations, width }: Plan) => {
  const packets = array(packetType(width));
  const bindings = { count: uniform(u32), x: input(packets), dy: input(packets), dx: output(packets) };
  return kernel({ name: 'gelu_reverse', workgroup: [invocations], bindings }, ({ count, x, dy, dx }) =>
    when(globalId.x.lt(count), dx.at(globalId.x).store(mapPacket(x.at(globalId.x), geluSlope).mul(dy.at(globalId.x)))),
  );
});

/** How many elements an activation takes. */
export interface ActivationShape {
  readonly length: number;
}

/** The program that runs a kernel over buffers of one length, as the widest packets that divide it. */
const elementwise =
  (build: (plan: Plan) => Kernel) =>
  (
    device: Device,
    buffers: Readonly<Record<string, Floats>>,
    { length }: ActivationShape,
    { invocations }: FlatTiling,
  ): Gpu<void> => {
    if (length === 0) return Gpu.of(undefined);
    const width = widthFor(length);
    const packets = Object.entries(buffers).map(([name, buffer]) => [name, buffer.as(array(packetType(width)))]);
    const count = length / width;
    return device.dispatch<unknown>(
      build({ invocations, width }),
      { count, ...Object.fromEntries(packets) },
      { invocations: count },
    );
  };

const common = {
  ...flatFamily,
  shape: { length: {} },
  tiles: (_: ActivationShape, { invocations }: FlatTiling) => ({ length: [invocations, 4 * invocations] }),
  typical: (): ActivationShape => ({ length: 2 ** 20 }),
} as const;

const swigluFamily = family({
  name: 'swiglu',
  ...common,
  buffers: ({ length }: ActivationShape) => ({
    gate: { input: array(f32), length, range: [-8, 8] },
    up: { input: array(f32), length },
    y: { output: array(f32), length },
  }),
  program: (device, { gate, up, y }, shape, tiling) =>
    withRule(elementwise(swigluKernel)(device, { gate, up, y }, shape, tiling), () => ({
      name: 'swiglu',
      inputs: { gate, up },
      outputs: { y: y.slice(0, shape.length) },
      needs: [gate, up],
      *reverse(d) {
        const unwanted = (): Gpu<Floats> => device.scratch(array(f32), shape.length);
        const [dGate, dUp] = [d.gate ?? (yield* unwanted()), d.up ?? (yield* unwanted())];
        yield* elementwise(swigluReverse)(device, { gate, up, dy: d.y, dGate, dUp }, shape, tiling);
      },
    })),
  specification: (math, { gate, up }) => ({
    y: (i) =>
      math.mul(math.div(gate[i] as number, math.add(1, math.exp(math.neg(gate[i] as number)))), up[i] as number),
  }),
});

const geluFamily = family({
  name: 'gelu',
  ...common,
  buffers: ({ length }: ActivationShape) => ({
    x: { input: array(f32), length, range: [-4, 4] },
    y: { output: array(f32), length },
  }),
  program: (device, { x, y }, shape, tiling) =>
    withRule(elementwise(geluKernel)(device, { x, y }, shape, tiling), () => ({
      name: 'gelu',
      inputs: { x },
      outputs: { y: y.slice(0, shape.length) },
      needs: [x],
      reverse: (d) => elementwise(geluReverse)(device, { x, dy: d.y, dx: d.x as Floats }, shape, tiling),
    })),
  specification: (math, inputs) => ({
    y(i) {
      const x = inputs.x[i] as number;
      const inner = math.mul(SLOPE, math.add(x, math.mul(CUBIC, math.mul(x, math.mul(x, x)))));
      return math.mul(math.mul(0.5, x), math.add(1, math.tanh(inner)));
    },
  }),
});

/** How much of the buffers an activation takes, and how to run it. */
export interface ActivationOptions {
  /** By default, all of `y`, which must then have room for the input. */
  readonly length?: number;
  readonly tiling?: Partial<FlatTiling> | undefined;
}

/** The length of an activation. Left out, it is that of `y`, unless that would drop the end of every input. */
function planOf(
  { y, ...inputs }: Readonly<Record<string, Floats>>,
  options: ActivationOptions,
): { shape: ActivationShape } {
  const { length = y?.length ?? 0 } = options;
  if (options.length === undefined && Object.values(inputs).every((input) => input.length > length))
    refuse(
      `y has ${length} elements, fewer than ${Object.keys(inputs).join(' and ')}. Make it as long, or give length`,
    );
  return { shape: { length } };
}

/** `y = gate * sigmoid(gate) * up`, element by element. */
export const swiglu = familyCall(
  swigluFamily as Family<ActivationShape, FlatTiling, ReturnType<typeof swigluFamily.buffers>>,
  {
    options: ['length'],
    scratch: false,
    plan: (buffers: Readonly<Record<'gate' | 'up' | 'y', Floats>>, options: ActivationOptions) =>
      planOf(buffers, options),
  },
);

/** GELU of each element, in the form with `tanh` that GPT-2 and Gemma use. */
export const gelu = familyCall(
  geluFamily as Family<ActivationShape, FlatTiling, ReturnType<typeof geluFamily.buffers>>,
  {
    options: ['length'],
    scratch: false,
    plan: (buffers: Readonly<Record<'x' | 'y', Floats>>, options: ActivationOptions) => planOf(buffers, options),
  },
);
