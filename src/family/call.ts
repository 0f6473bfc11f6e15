/**
 * Makes a function of a family, as the library's kernels are. Its arguments are checked when it is called, while the
 * caller is still on the stack, so that only a call that is refused pays for a stack trace.
 */
import { andThen, callback, composed, defer, gen, mapResult } from '../free/free.js';
import { takeToken } from '../free/ledger.js';
import type { DeviceBuffer } from '../gpu/device/buffer.js';
import type { Device } from '../gpu/device/device.js';
import { demandBelow, seemsBelow } from '../gpu/device/index-limit.js';
import { blamed, type GpuError, gpuError, isGpuError } from '../gpu/error.js';
import { type Gpu, type GpuBlock, region } from '../gpu/program.js';
import type { Abilities } from '../ir/abilities.js';
import type { SourceLocation } from '../ir/statement.js';
import { siteOf } from '../shader/site.js';
import type { ArrayType } from '../types/type.js';
import { demandBuffer, demandKnown, demandLength, demandShape, demandType } from './arguments.js';
import { describedIn, roleOf } from './buffers.js';
import { type Family, untyped } from './family.js';
import { memoised } from './memo.js';
import { completed, type Point, showPoint } from './space.js';
import { pickTiling } from './tilings.js';
import { withFamilyRule } from './rule.js';

/** A buffer of u32 whose first `count` must be below a limit. */
export interface IndexRule {
  readonly buffer: string;
  readonly count: number;
  readonly limit: number;
  /** A further check, made when the program runs and so after earlier writes. It may throw a `GpuError`. */
  readonly check?: () => void;
  readonly remedy: string;
}

/** What one call comes to. */
export interface CallPlan<Buffers, Shape, Tiling> {
  readonly shape: Shape;
  /** By default, what `pickTiling` gives for the shape and the option `tiling`. */
  readonly tiling?: Tiling;
  /** The values of the family's scalar parameters. */
  readonly parameters?: object;
  /** The least lengths of buffers that need not be as long as the family describes them. */
  readonly lengths?: { readonly [K in keyof Buffers]?: number };
  /** Buffers of u32 that must be below a limit. Those that the host wrote are checked, at each replay too. */
  readonly indices?: IndexRule | readonly IndexRule[];
  /** Runs in place of the family's own program. */
  readonly program?: (device: Device, buffers: Buffers, shape: Shape, tiling: Tiling) => GpuBlock<unknown>;
}

/** What a call has beyond its family. */
export interface CallDefinition<Buffers, Options, Shape, Tiling> {
  /** The names of its options, besides `tiling`. */
  readonly options: readonly string[];
  /** Buffers that may be left out. */
  readonly optional?: readonly string[];
  /** Buffers that may have other elements than the family's, which are samples. */
  readonly generic?: readonly string[];
  /** `false` says that the program makes no buffer, so it needs no region, which costs more than a dispatch. */
  readonly scratch?: boolean;
  /** It may throw a `GpuError`, which gets the family's name and the caller's line. */
  plan(buffers: Buffers, options: Options, abilities: Abilities): NoInfer<CallPlan<Buffers, Shape, Tiling>>;
}

/** A function that gives a `Gpu` program, with its `family` for the laws and the tuner. */
export interface FamilyCall<Buffers, Options, F> {
  (
    device: Device,
    buffers: Buffers,
    ...options: object extends Options ? [options?: Options] : [options: Options]
  ): Gpu<void>;
  readonly family: F;
}

type Given = Readonly<Record<string, DeviceBuffer | undefined>>;
type Indices = DeviceBuffer<ArrayType<'u32'>>;
type Plan = CallPlan<Given, Point, Point>;

const nowhere: SourceLocation = { file: '', line: 0, column: 0 };
const nothing = (): undefined => undefined;

/**
 * The function `(device, buffers, options)` that runs a family. The names, types and lengths of its buffers and the values
 * of its shape are held to the family's own description. A fault fails the program, with the line of the call.
 */
export function familyCall<Buffers, Options, Shape, Tiling, Described>(
  typed: Family<Shape, Tiling, Described>,
  definition: CallDefinition<Buffers, Options, Shape, Tiling>,
): FamilyCall<Buffers, Options, Family<Shape, Tiling, Described>> {
  const family = untyped(typed);
  const own = definition as unknown as CallDefinition<Given, Record<string, unknown>, Point, Point>;
  const { optional = [], generic = [], scratch = true } = own;
  const sample = family.buffers(completed(family.shape, {}));
  const bufferNames = [...new Set([...Object.keys(sample), ...optional])].filter(
    (name) => sample[name] === undefined || roleOf(sample[name]) !== 'parameter',
  );
  const ownProgram = family.program.bind(family) as Required<Plan>['program'];
  const optionNames = [...own.options, 'tiling'];
  const buffersAt = memoised((shape: Point) => {
    if (family.where?.(shape) === false) throw gpuError('invalid-argument', `its where rules out ${showPoint(shape)}.`);
    return describedIn(family.buffers(shape)).filter(([, description]) => roleOf(description) !== 'parameter');
  });

  function checkedPlan(buffers: Given, options: Record<string, unknown>, abilities: Abilities): Plan {
    demandKnown('buffer', buffers, bufferNames);
    demandKnown('option', options, optionNames);
    for (const name of bufferNames)
      if (buffers[name] !== undefined || (sample[name] !== undefined && !optional.includes(name)))
        demandBuffer(name, sample[name], buffers[name]);
    const plan = own.plan(buffers, options, abilities);
    demandShape(family.shape, plan.shape);
    for (const [name, description] of buffersAt(plan.shape)) {
      const buffer = buffers[name] as DeviceBuffer;
      demandBuffer(name, description, buffer);
      if (!generic.includes(name)) demandType(name, description, buffer);
      demandLength(name, description, buffer, plan.lengths?.[name] ?? (description as { length?: number }).length ?? 0);
    }
    return plan;
  }

  const blame = <E>(site: SourceLocation, error: E): E | GpuError =>
    !isGpuError(error) || 'findings' in error || error.message.startsWith(family.name)
      ? blamed(site, error)
      : blamed(site, gpuError(error.tag, `${family.name}: ${error.message}`, error.cause));

  function checkedIndices(site: SourceLocation, indices: Indices, rule: IndexRule): Gpu<void> {
    const { limit } = rule;
    try {
      rule.check?.();
    } catch (error) {
      throw blame(site, error);
    }
    const fault = (at: number, value: number): GpuError =>
      blame(
        site,
        gpuError('invalid-argument', `${rule.buffer}[${at}] is ${value}, and must be below ${limit}. ${rule.remedy}.`),
      );
    return demandBelow({ indices, limit, fault });
  }

  function call(device: Device, buffers: Given, options: Record<string, unknown> = {}): Gpu<unknown> {
    try {
      const plan = checkedPlan(buffers, options, device.abilities);
      const { shape, indices: rules = [], program = ownProgram } = plan;
      const tiling = plan.tiling ?? pickTiling(family, shape, device.abilities, options['tiling'] as Point | undefined);
      const given: Record<string, DeviceBuffer | undefined> = Object.assign({}, buffers, plan.parameters);
      // No generator here: one whose function is made anew for each call costs several dispatches.
      const run = (): GpuBlock<unknown> =>
        family.gradient === undefined
          ? program(device, given, shape, tiling)
          : withFamilyRule(family, device, given, shape, tiling, program);
      const start = (): Gpu<unknown> => (scratch ? region(callback(run)) : gen(run));
      let checked = start;
      for (const rule of 'buffer' in rules ? [rules] : rules) {
        // A view of its own carries the check into a recording.
        const indices = (given[rule.buffer] = (buffers[rule.buffer] as Indices).slice(0, rule.count));
        // A fault may show only at a replay, but a hot loop cannot afford a trace for each call that looks right.
        const site = takeToken(call) || !seemsBelow(indices, rule.limit) ? siteOf(call) : nowhere;
        const [check, next] = [(): Gpu<void> => checkedIndices(site, indices, rule), checked];
        checked = () => andThen(defer(check), next);
      }
      return composed(mapResult(checked(), nothing));
    } catch (error) {
      const failure = blame(siteOf(call), error);
      return defer(() => {
        throw failure;
      });
    }
  }
  return Object.assign(call, { family: typed }) as never;
}
