/** Adam, with decoupled weight decay. The number of steps lives on the device, so one recording serves every step. */
import {
  array,
  type ArrayType,
  type Device,
  type Exp,
  f32,
  family,
  type Family,
  familyCall,
  globalId,
  Gpu,
  type GpuBlock,
  inout,
  input,
  kernel,
  literal,
  memoised,
  type Real,
  struct,
  u32,
  uniform,
  when,
} from '../../index.js';
import { type Floats, refuse } from '../common/arguments.js';
import { packetType, type PacketWidth, widthFor } from '../common/packet.js';
import type { ActivationShape } from '../model/activation.js';
import { asPackets, flatFamily, type FlatTiling } from '../model/flat.js';

/** What Adam remembers between steps. All of it starts as zeros. */
export interface AdamState {
  /** The running means of the gradient and of its square. */
  readonly mean: Floats;
  readonly square: Floats;
  /** `1 - beta1^t` and `1 - beta2^t` after `t` steps: the same running means, of 1. */
  readonly corrections: Floats;
}

/** The buffers of one step. */
export interface AdamBuffers extends AdamState {
  readonly weights: Floats;
  readonly gradient: Floats;
  /** One f32 that multiplies the rate, so that a recording can follow a schedule. */
  readonly schedule?: Floats | undefined;
}

/** The state before the first step, for a buffer of weights. */
export const adamState = (device: Device, weights: Floats): Gpu<AdamState> =>
  Gpu.gen(function* () {
    const zeros = (label: string, length: number): Gpu<Floats> => device.zeros(array(f32), length, { label });
    const [mean, square] = [yield* zeros('mean', weights.length), yield* zeros('square', weights.length)];
    return { mean, square, corrections: yield* zeros('corrections', 2) };
  });

/** Each beta comes as 1 less it, since 0.999 as an f32 would leave that only four digits. */
const settingsType = struct({ rate: f32, fade1: f32, fade2: f32, epsilon: f32, decay: f32 }, { label: 'Settings' });
type Settings = Record<'rate' | 'fade1' | 'fade2' | 'epsilon' | 'decay', number>;

const countKernel = memoised(() => {
  const bindings = { settings: uniform(settingsType), corrections: inout(array(f32)) };
  return kernel({ name: 'adam_count', workgroup: [1], bindings }, function* ({ settings, corrections }) {
    for (const [i, fade] of [settings.fade1, settings.fade2].entries())
      yield* corrections.at(i).update((old) => literal(1).sub(old).fma(fade, old));
  });
});

const stepKernel = memoised((invocations: number, width: PacketWidth, isScheduled: boolean) => {
  const packets = array(packetType(width));
  const bindings = {
    count: uniform(u32),
    settings: uniform(settingsType),
    corrections: input(array(f32)),
    gradient: input(packets),
    weights: inout(packets),
    mean: inout(packets),
    square: inout(packets),
    ...(isScheduled && { schedule: input(array(f32)) }),
  };
  return kernel({ name: 'adam', workgroup: [invocations], bindings }, (handles) =>
    when(globalId.x.lt(handles.count), function* () {
      const { settings, corrections, gradient, weights, mean, square, schedule } = handles;
      const rate = (schedule as Exp<ArrayType<'f32'>> | undefined)?.at(0).mul(settings.rate) ?? settings.rate;
      const i = globalId.x;
      const [g, w] = [gradient.at(i), yield* weights.at(i).load()];
      const [oldMean, oldSquare] = [yield* mean.at(i).load(), yield* square.at(i).load()];
      const m = oldMean.add(g.sub(oldMean).mul(settings.fade1));
      const v = oldSquare.add(g.mul(g).sub(oldSquare).mul(settings.fade2));
      const step = m.div(corrections.at(0)).div(v.div(corrections.at(1)).sqrt().add(settings.epsilon));
      yield* weights.at(i).store(w.sub(step.add(w.mul(settings.decay)).mul(rate)));
      yield* mean.at(i).store(m);
      yield* square.at(i).store(v);
    }),
  );
});

function* program(
  device: Device,
  { settings, corrections, schedule, gradient, weights, mean, square }: AdamBuffers & { readonly settings: Settings },
  { length }: ActivationShape,
  { invocations }: FlatTiling,
): GpuBlock<void> {
  yield* device.dispatch(countKernel(), { settings, corrections }, { workgroups: 1 });
  if (length === 0) return;
  const width = widthFor(length);
  const [count, packets] = [length / width, asPackets({ gradient, weights, mean, square }, width)];
  const bound = { count, settings, corrections, ...packets, ...(schedule && { schedule }) };
  yield* device.dispatch<unknown>(stepKernel(invocations, width, schedule !== undefined), bound, {
    invocations: count,
  });
}

const small = [2 ** -10, 2 ** -3] as const;

const adamFamily = family({
  name: 'adam',
  ...flatFamily,
  shape: { length: {}, scheduled: [false, true] },
  buffers: ({ length, scheduled }: AdamShape) => ({
    weights: { inout: array(f32), length },
    gradient: { input: array(f32), length },
    mean: { inout: array(f32), length },
    square: { inout: array(f32), length, range: [2 ** -6, 1] },
    corrections: { inout: array(f32), length: 2, range: [0, 1] },
    schedule: scheduled ? { input: array(f32), length: 1 } : undefined,
    settings: { parameter: settingsType, range: small },
  }),
  program,
  specification(math, { weights, gradient, mean, square, corrections, schedule, settings }) {
    const towards = (old: number | undefined, value: Real, fade: number): Real =>
      math.add(old as number, math.mul(math.sub(value, old as number), fade));
    const [first, second] = [towards(corrections[0], 1, settings.fade1), towards(corrections[1], 1, settings.fade2)];
    const m = (i: number): Real => towards(mean[i], gradient[i] as number, settings.fade1);
    const v = (i: number): Real =>
      towards(square[i], math.mul(gradient[i] as number, gradient[i] as number), settings.fade2);
    return {
      corrections: [first, second],
      mean: m,
      square: v,
      weights(i) {
        const step = math.div(math.div(m(i), first), math.add(math.sqrt(math.div(v(i), second)), settings.epsilon));
        const [w, rate] = [weights[i] as number, math.mul(settings.rate, schedule?.[0] ?? 1)];
        return math.sub(w, math.mul(math.add(step, math.mul(w, settings.decay)), rate));
      },
    };
  },
  tiles: (_, { invocations }) => ({ length: [invocations, 4 * invocations] }),
  typical: (): AdamShape => ({ length: 2 ** 20, scheduled: false }),
});

/** How many weights a step takes, and whether it has a `schedule`. */
export interface AdamShape extends ActivationShape {
  readonly scheduled: boolean;
}

/** Adam's settings. The defaults are those of its paper. */
export interface AdamOptions {
  /** 0.001 by default. */
  readonly rate?: number;
  /** 0.9 by default. */
  readonly beta1?: number;
  /** 0.999 by default. */
  readonly beta2?: number;
  /** 1e-8 by default. */
  readonly epsilon?: number;
  /** Each step also takes `rate * weightDecay` of each weight away, as AdamW does; 0 by default. */
  readonly weightDecay?: number;
  readonly tiling?: Partial<FlatTiling> | undefined;
}

function settingsOf(options: AdamOptions): Settings {
  const { rate = 1e-3, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, weightDecay = 0 } = options;
  for (const [name, value] of Object.entries({ rate, weightDecay }))
    if (!(Number.isFinite(value) && value >= 0)) refuse(`${name} must be a number, 0 or more; got ${String(value)}`);
  for (const [name, value] of Object.entries({ beta1, beta2 }))
    if (!(Number.isFinite(value) && value >= 0 && value < 1))
      refuse(`${name} must be at least 0 and below 1; got ${String(value)}`);
  // A weight whose gradient is 0 would become 0 / 0.
  if (!(Number.isFinite(epsilon) && epsilon >= 2 ** -126))
    refuse(`epsilon must be a number above 1e-38; got ${String(epsilon)}`);
  return { rate, fade1: 1 - beta1, fade2: 1 - beta2, epsilon, decay: weightDecay };
}

/** One step of Adam on all of `weights`, in place. Give each buffer of weights an `adamState` of its own. */
export const adam = familyCall(adamFamily as Family<AdamShape, FlatTiling, ReturnType<typeof adamFamily.buffers>>, {
  options: ['rate', 'beta1', 'beta2', 'epsilon', 'weightDecay'],
  optional: ['schedule'],
  scratch: false,
  plan({ weights, gradient, mean, square, schedule }: AdamBuffers, options: AdamOptions) {
    for (const [name, { length }] of Object.entries({ gradient, mean, square }))
      if (length !== weights.length) refuse(`${name} has ${length} elements, and weights has ${weights.length}`);
    return {
      shape: { length: weights.length, scheduled: schedule !== undefined },
      parameters: { settings: settingsOf(options) },
    };
  },
});
