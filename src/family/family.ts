/**
 * A family: every tiling of one computation at every shape, with its inputs and its specification, in one value.
 * The host's grid and the kernel come from the same tiling here, so they cannot disagree.
 */
import type { DeviceBuffer } from '../gpu/device/buffer.js';
import type { Device } from '../gpu/device/device.js';
import type { GpuBlock } from '../gpu/program.js';
import type { Abilities } from '../ir/abilities.js';
import type { Host } from '../types/host.js';
import type { Float } from '../types/type.js';
import type { BufferDescriptions, ExpectedOutputs, Inputs, Outputs, ScalarParameter, TypeOf } from './buffers.js';
import { isChoices, type Point, type PointOf, type ShapeSpace, spaceFault, type TilingSpace } from './space.js';
import type { Arithmetic } from './specification.js';

type Argument<D> = D extends undefined
  ? undefined
  : D extends ScalarParameter
    ? Host<TypeOf<D>>
    : DeviceBuffer<TypeOf<D>>;

/** What a family's program gets: a device buffer for each buffer, and the value of each parameter. */
export type FamilyArguments<B> = { readonly [K in keyof B]: Argument<B[K]> };

/** The gradients of a family's buffers, as f32. Every output and inout of floats has one, and each input that needs one. */
export type FamilyGradients<B> = { readonly [K in keyof B]?: DeviceBuffer };

/** What the laws need to know of a computation, whatever runs it. */
export interface Problem<Shape, Buffers> {
  /** A precondition: shapes that fail it are never tried. */
  where?(shape: Shape): boolean;
  /** Turns a drawn shape into a valid one, where one size depends on another or on a choice. A valid one stays as it is. */
  adjust?(shape: Shape): Shape;
  /** What a shape costs, in `unit`s, for budgets and rates. By default, the bytes of its buffers. */
  work?(shape: Shape): number;
  readonly unit?: 'FLOP' | 'B';
  /** The precision of the specification's arithmetic; f32 by default. */
  readonly precision?: Float;
  /** What the outputs should hold. One that it leaves out is compared between tilings, unless there is a `holds`. */
  specification?(math: Arithmetic, inputs: Inputs<Buffers>, shape: Shape): NoInfer<ExpectedOutputs<Buffers>>;
  /** For outputs that vary with the schedule: a form of them that does not, such as a sorted one. That is what is compared. */
  canonical?(outputs: Outputs<Buffers>, shape: Shape): NoInfer<Partial<Outputs<Buffers>>>;
  /** For outputs with many right values: true if these are right, or else false or what is wrong. */
  holds?(outputs: Outputs<Buffers>, inputs: Inputs<Buffers>, shape: Shape): boolean | string;
}

/** A computation at any shape and any tiling. Make one with `family`. */
export interface Family<Shape = Point, Tiling = Point, Buffers = BufferDescriptions> extends Problem<Shape, Buffers> {
  readonly name: string;
  readonly shape: ShapeSpace;
  readonly tiling: TilingSpace;
  /** Its buffers and scalar parameters at a shape. */
  buffers(shape: Shape): Buffers;
  /** Fills the outputs, with any number of dispatches. Scratch buffers that it makes are freed after it. */
  program(device: Device, buffers: FamilyArguments<Buffers>, shape: Shape, tiling: Tiling): GpuBlock<unknown>;
  /**
   * A hand-written reverse mode, as `GradientRule.reverse`. The family's `familyCall` is differentiated by it, and the fourth
   * law checks it. `program` must write all of each output: a buffer of which it leaves a part is an inout.
   */
  gradient?(
    device: Device,
    buffers: FamilyArguments<Buffers>,
    gradients: FamilyGradients<Buffers>,
    shape: Shape,
    tiling: Tiling,
  ): GpuBlock<unknown>;
  /** Why a tiling cannot run, if it cannot. The laws also drop one that is over a device's limits, but `pickTiling` knows only this. */
  impossible?(shape: Shape, tiling: Tiling, abilities: Abilities): string | undefined;
  /** Good tilings, the best first. The first possible one is the default, and checks and tuning start with these. */
  shortlist?(shape: Shape, abilities: Abilities): readonly NoInfer<Tiling>[];
  /** The lengths along each size at which a tiling's behaviour changes. By default, its workgroup sizes. */
  tiles?(shape: Shape, tiling: Tiling): { readonly [K in keyof Shape]?: number | readonly number[] };
  /** The shape to tune at, if the user names none. */
  typical?(abilities: Abilities): NoInfer<Shape>;
}

/** What `family` takes. A space that is left out has one point, with no names. */
export type FamilyDefinition<S extends ShapeSpace, T extends TilingSpace, Buffers> = Omit<
  Family<PointOf<S>, PointOf<T>, Buffers>,
  'shape' | 'tiling'
> & { readonly shape?: S; readonly tiling?: T };

/** As keys, so that the compiler holds a list of names to its type. */
export const problemMembers = {
  where: 0,
  adjust: 0,
  work: 0,
  unit: 0,
  precision: 0,
  specification: 0,
  canonical: 0,
  holds: 0,
} as const satisfies Record<keyof Problem<Point, BufferDescriptions>, 0>;

const members = /* @__PURE__ */ Object.keys({
  ...{ name: 0, shape: 0, tiling: 0, buffers: 0, program: 0, impossible: 0, shortlist: 0, tiles: 0, typical: 0 },
  gradient: 0,
  ...problemMembers,
} satisfies Record<keyof Family, 0>);

/**
 * Declares a family. Give `shape`, `tiling` and `buffers` first: the types of the rest follow from them.
 * It throws a `TypeError` if the definition is malformed.
 */
export function family<
  const S extends ShapeSpace = Record<never, never>,
  const T extends TilingSpace = Record<never, never>,
  const Buffers extends BufferDescriptions = BufferDescriptions,
>(definition: FamilyDefinition<S, T, Buffers>): Family<PointOf<S>, PointOf<T>, Buffers> {
  const { name, shape = {}, tiling = {} } = definition;
  const unlisted = Object.entries<TilingSpace[string]>(tiling).find(([, axis]) => !isChoices(axis));
  const made = { ...definition, shape, tiling };
  const unknown = Object.keys(definition).find((member) => !members.includes(member));
  if (unknown !== undefined)
    throw new TypeError(`Family "${name}" has no use for "${unknown}". It takes ${members.join(', ')}.`);
  const fault = !isFamily(made)
    ? 'it needs a name, and the functions buffers and program'
    : unlisted !== undefined
      ? `the tiling's ${unlisted[0]} must be a list of choices`
      : (spaceFault(shape) ?? spaceFault(tiling));
  if (fault !== undefined) throw new TypeError(`Family "${name}" is malformed: ${fault}.`);
  return { ...definition, shape, tiling };
}

/** Whether a value, such as a module's export, is a family. */
export function isFamily(value: unknown): value is Family {
  const { name, shape, tiling, buffers, program } = (value ?? {}) as Partial<Family>;
  return (
    typeof name === 'string' &&
    [shape, tiling].every((space) => typeof space === 'object') &&
    [buffers, program].every((member) => typeof member === 'function')
  );
}

/** Forgets a family's types, for code that serves any family. */
export const untyped = <Shape, Tiling, Buffers>(typed: Family<Shape, Tiling, Buffers>): Family =>
  typed as unknown as Family;
