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
  type Ref,
  u32,
  uniform,
  when,
  withRule,
} from '../../index.js';
import { type Floats, refuse } from '../common/arguments.js';
import {
  componentsOf,
  each,
  type Packet,
  packet,
  packetType,
  type PacketWidth,
  type Real,
  widthFor,
} from '../common/packet.js';
import { asPackets, flatFamily, type FlatTiling } from './flat.js';

/** The logistic function, with an exponent that is never positive. */
function sigmoid(x: Real): Real {
  const decay = x.abs().min(200).neg().exp();
  return x.ge(0).select(1, decay).div(decay.add(1));
}

export const silu = (x: Real): Real => x.mul(sigmoid(x));

const [SLOPE, CUBIC] = [Math.sqrt(2 / Math.PI), 0.044715];

const cubic = (x: Real, lead: number): Real =>
  x
    .mul(x)
    .fma(lead, 2 * SLOPE)
    .mul(x);

/** `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which keeps its accuracy where it is small. Past 20 it is 0 or 1. */
const twiceInner = (near: Real): Real => cubic(near, 2 * SLOPE * CUBIC);

const geluOf = (x: Real): Real => x.mul(sigmoid(twiceInner(x.clamp(-20, 20))));

/** The derivative of `x * sigmoid(u)`, where `lever` is `x * du/dx`. `sigmoid(-u)` is `1 - sigmoid(u)` without the cancellation. */
const gatedSlope = (u: Real, lever: Real): Real => sigmoid(u).mul(lever.fma(sigmoid(u.neg()), 1));

const siluSlope = (x: Real): Real => gatedSlope(x, x.clamp(-200, 200));

function geluSlope(x: Real): Real {
  const near = x.clamp(-20, 20);
  return gatedSlope(twiceInner(near), cubic(near, 6 * SLOPE * CUBIC));
}

const mapPacket = (value: Exp<Packet>, f: (x: Real) => Real): Exp<Packet> => packet(componentsOf(value).map(f));

/** How many elements an activation takes. */
export interface ActivationShape {
  readonly length: number;
}

/** The program that computes `outputs` from `inputs`, all of one length, as the widest packets that divide it. */
function elementwise<const In extends string, const Out extends string>(
  name: string,
  inputs: readonly In[],
  outputs: readonly Out[],
  compute: (values: Record<In, Exp<Packet>>) => Record<Out, Exp<Packet>>,
): (device: Device, buffers: Record<In | Out, Floats>, shape: ActivationShape, tiling: FlatTiling) => Gpu<void> {
  const byName = <K extends string, A>(names: readonly K[], of: (name: K) => A): Record<K, A> =>
    Object.fromEntries(names.map((own) => [own, of(own)])) as Record<K, A>;
  const build = memoised((invocations: number, width: PacketWidth): Kernel => {
    const [packets, i] = [array(packetType(width)), globalId.x];
    const buffers: object = { ...byName(inputs, () => input(packets)), ...byName(outputs, () => output(packets)) };
    return kernel({ name, workgroup: [invocations], bindings: { count: uniform(u32), ...buffers } }, (given) => {
      const [read, written] = [given as Record<In, Exp<typeof packets>>, given as Record<Out, Ref<typeof packets>>];
      const results = compute(byName(inputs, (own) => read[own].at(i)));
      return when(i.lt(given.count), () => each(outputs, (own) => written[own].at(i).store(results[own])));
    });
  });
  return (device, buffers, { length }, { invocations }) => {
    if (length === 0) return Gpu.of(undefined);
    const width = widthFor(length);
    const count = length / width;
    return device.dispatch(build(invocations, width), { count, ...asPackets(buffers, width) }, { invocations: count });
  };
}

const swigluForward = elementwise('swiglu', ['gate', 'up'], ['y'], ({ gate, up }) => ({
  y: mapPacket(gate, silu).mul(up),
}));
const swigluReverse = elementwise('swiglu_reverse', ['gate', 'up', 'dy'], ['dGate', 'dUp'], ({ gate, up, dy }) => ({
  dGate: mapPacket(gate, siluSlope).mul(up).mul(dy),
  dUp: mapPacket(gate, silu).mul(dy),
}));
const geluForward = elementwise('gelu', ['x'], ['y'], ({ x }) => ({ y: mapPacket(x, geluOf) }));
const geluReverse = elementwise('gelu_reverse', ['x', 'dy'], ['dx'], ({ x, dy }) => ({
  dx: mapPacket(x, geluSlope).mul(dy),
}));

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
    withRule(swigluForward(device, { gate, up, y }, shape, tiling), () => ({
      name: 'swiglu',
      inputs: { gate, up },
      outputs: { y: y.slice(0, shape.length) },
      needs: [gate, up],
      *reverse(d) {
        const unwanted = (): Gpu<Floats> => device.scratch(array(f32), shape.length);
        const [dGate, dUp] = [d.gate ?? (yield* unwanted()), d.up ?? (yield* unwanted())];
        yield* swigluReverse(device, { gate, up, dy: d.y, dGate, dUp }, shape, tiling);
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
    withRule(geluForward(device, { x, y }, shape, tiling), () => ({
      name: 'gelu',
      inputs: { x },
      outputs: { y: y.slice(0, shape.length) },
      needs: [x],
      reverse: (d) => geluReverse(device, { x, dy: d.y, dx: d.x as Floats }, shape, tiling),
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
