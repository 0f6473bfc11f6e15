/** Works out what a family's module does: which size and parameters stay free, and its commands for each span of that size. */
import {
  type Abilities,
  type Family,
  gpuError,
  isGpuError,
  type Kernel,
  pickTiling,
  type Point,
  type Size,
  type Type,
} from '../../src/index.js';
import { drawsOf, follow, givenValue, type Source, type Values } from './parameters.js';
import { type Quantity, type Rehearsal, Stage, typeOf } from './rehearsal.js';
import { type Span, spansOf } from './spans.js';

/** What a family is emitted for. */
export interface PlanOptions {
  /** Names that are left out keep their typical values, or their first choices. */
  readonly shape?: Partial<Point> | undefined;
  /** Whatever it leaves out is picked for the shape. */
  readonly tiling?: Partial<Point> | undefined;
  /**
   * What stays free at run time: at most one size, and any parameters. Naming one says that the program treats no value of it
   * apart. In a family of the library, parameters are free unnamed, and so is the one size that `shape` leaves out, unless this
   * is `false`.
   */
  readonly free?: string | readonly string[] | false | undefined;
}

/**
 * Rehearsals are samples, and cannot show that a program has no special case. So a size or a parameter is free only if someone
 * answers for that: the caller by naming it, or the library for its own families.
 */
interface Freedom {
  readonly named: readonly string[];
  readonly isLibrary: boolean;
}

async function freedomOf(family: Family, { free }: PlanOptions): Promise<Freedom> {
  const library: object[] = Object.values(await import('../../src/kernels/index.js'));
  return {
    named: free === undefined || free === false ? [] : [free].flat(),
    isLibrary: library.some((each) => 'family' in each && each.family === family),
  };
}

export interface Piece extends Span {
  readonly sources: ReadonlyMap<Quantity, Source>;
}

export interface Plan {
  readonly name: string;
  readonly shape: Point;
  readonly tiling: Point;
  readonly free: string | undefined;
  readonly buffers: Readonly<Record<string, Type>>;
  readonly parameters: Readonly<Record<string, Type>>;
  /** The parameters that are not free, at the values that their descriptions give. */
  readonly fixed: Values;
  /** The sizes and parameters that are fixed, and that the caller might name as free. */
  readonly unnamed: readonly string[];
  readonly pieces: readonly Piece[];
  /** By hash. */
  readonly kernels: ReadonlyMap<string, Kernel>;
}

function refuse({ name }: Family, why: string): never {
  throw gpuError('invalid-argument', `${name}: ${why}.`);
}

const sizesOf = (family: Family): [string, Required<Size>][] =>
  Object.entries(family.shape).flatMap(([name, axis]) =>
    Array.isArray(axis) ? [] : [[name, { min: 0, max: 2 ** 24, multipleOf: 1, ...(axis as Size) }]],
  );

function shapeFor(family: Family, given: Partial<Point>, abilities: Abilities): Point {
  const names = Object.keys(family.shape);
  const unknown = Object.keys(given).find((name) => !names.includes(name));
  if (unknown !== undefined) refuse(family, `its shape has no ${unknown}. It has ${names.join(', ') || 'nothing'}`);
  const [typical, sizes] = [family.typical?.(abilities), new Map(sizesOf(family))];
  const entries = Object.entries(family.shape).map(([name, axis]) => {
    const [size, choices] = [sizes.get(name), Array.isArray(axis) ? (axis as unknown[]) : []];
    const value = given[name] ?? typical?.[name] ?? (size === undefined ? choices[0] : someSize(size));
    const isValid =
      size === undefined
        ? choices.includes(value)
        : typeof value === 'number' && value >= size.min && value <= size.max && value % size.multipleOf === 0;
    return isValid ? [name, value] : refuse(family, `${name} cannot be ${JSON.stringify(value)}`);
  });
  const shape = Object.fromEntries(entries) as Point;
  return {
    ...(family.adjust?.(shape) ?? shape),
    ...Object.fromEntries(entries.filter(([name]) => given[name as string] !== undefined)),
  } as Point;
}

/** For a family with no typical shape. */
const someSize = ({ min, max, multipleOf }: Required<Size>): number =>
  Math.min(Math.floor(max / multipleOf), Math.ceil(Math.max(min, 1024) / multipleOf)) * multipleOf;

function freeSizeOf(
  family: Family,
  { free, shape = {} }: PlanOptions,
  { named, isLibrary }: Freedom,
): [string, Required<Size>] | undefined {
  const sizes = sizesOf(family);
  const open = sizes.filter(([name]) => shape[name] === undefined);
  if (free === undefined) return isLibrary && open.length === 1 ? open[0] : undefined;
  const chosen = sizes.filter(([name]) => named.includes(name));
  if (chosen.length > 1) refuse(family, `only one of ${chosen.map(([name]) => name).join(' and ')} can stay free`);
  return chosen[0];
}

/** The whole numbers that a family's own functions spell out, any of which may mark a special case. */
function numbersIn(family: Family): number[] {
  const text = `${String(family.program)} ${String(family.buffers)}`.replaceAll(/(?<=\d)_(?=\d)/g, '');
  return [...new Set(text.match(/\b(0x[\da-f]+|\d+(\.\d+)?(e[+-]?\d+)?)\b/gi)?.map(Number))].filter(
    (each) => each > 0 && Number.isSafeInteger(each),
  );
}

const orNothing = (rehearsal: Promise<Rehearsal>): Promise<Rehearsal | undefined> => rehearsal.catch(() => undefined);

/** Sorts the parameters into those that only pass through to the device, and those that must be fixed. */
async function parametersOf(
  stage: Stage,
  shape: Point,
  { named, isLibrary }: Freedom,
): Promise<Pick<Plan, 'parameters' | 'fixed'> & { usual: Values }> {
  const described = Object.entries(stage.family.buffers(shape)).flatMap(([name, each]) =>
    each !== undefined && 'parameter' in each
      ? [{ name, type: each.parameter, given: givenValue(each.parameter, each) }]
      : [],
  );
  const known = [...sizesOf(stage.family).map(([name]) => name), ...described.map(({ name }) => name)];
  const unknown = named.find((name) => !known.includes(name));
  if (unknown !== undefined)
    refuse(stage.family, `it has no size or parameter ${unknown} to leave free. It has ${known.join(', ') || 'none'}`);
  const [drawn] = drawsOf(Object.fromEntries(described.map(({ name, type }) => [name, type])));
  const usual = Object.fromEntries(described.map(({ name, given }) => [name, given ?? drawn?.[name]]));
  // What is wrong at the shape that was asked for is the user's to hear.
  await stage.rehearse(shape, usual);
  const [parameters, fixed]: [Record<string, Type>, Record<string, unknown>] = [{}, {}];
  for (const { name, type, given } of described) {
    const sources = await follow({ [name]: type }, (values) =>
      orNothing(stage.rehearse(shape, { ...usual, ...values })),
    );
    const isNamed = named.includes(name);
    if (sources !== undefined && (isNamed || isLibrary)) parameters[name] = type;
    else if (given !== undefined && !isNamed) fixed[name] = given;
    else
      refuse(
        stage.family,
        sources === undefined
          ? `its program computes with the parameter ${name}, which a module cannot. Pass it to the kernel as it is, or fix it by giving it values`
          : `the parameter ${name} is neither free nor fixed. If its program treats no value of it apart, free it with --free ${name}; or else fix it by giving it values`,
      );
  }
  return { parameters, fixed, usual };
}

/** A typical shape may be too large for the limits. Then the greatest size that the user left out is halved until it fits. */
export async function planOf(family: Family, options: PlanOptions, abilities: Abilities): Promise<Plan> {
  const open = sizesOf(family).filter(([name]) => options.shape?.[name] === undefined);
  for (let shape = shapeFor(family, options.shape ?? {}, abilities); ;)
    try {
      return await planAt(family, shape, options, abilities);
    } catch (error) {
      const valueOf = ([name]: [string, unknown]): number => shape[name] as number;
      const [greatest] = open.toSorted((a, b) => valueOf(b) - valueOf(a));
      if (!isGpuError(error) || error.tag !== 'limit' || greatest === undefined) throw error;
      const [name, { min, multipleOf }] = greatest;
      const half = valueOf(greatest) / 2;
      if (half < min || half === 0 || half % multipleOf !== 0) throw error;
      shape = { ...shape, [name]: half };
    }
}

async function planAt(family: Family, shape: Point, options: PlanOptions, abilities: Abilities): Promise<Plan> {
  const tiling = pickTiling(family, shape, abilities, options.tiling);
  const stage = new Stage(family, tiling, abilities);
  const freedom = await freedomOf(family, options);
  const size = freeSizeOf(family, options, freedom);
  const { parameters, fixed, usual } = await parametersOf(stage, shape, freedom);

  /** Those in whose first and last size the parameters go to the same words. */
  async function piecesOf(spans: readonly Span[], shapeAt: (size: number) => Point): Promise<Piece[]> {
    const sourcesAt = (size: number): ReturnType<typeof follow> =>
      follow(parameters, (values) => orNothing(stage.rehearse(shapeAt(size), { ...usual, ...values })));
    const pieces: Piece[] = [];
    for (const span of spans) {
      const [first, sources] = [await sourcesAt(span.from), await sourcesAt(span.to)];
      if (sources !== undefined && JSON.stringify(first && [...first]) === JSON.stringify([...sources]))
        pieces.push({ ...span, sources });
    }
    return pieces;
  }

  async function over([name, { min, max, multipleOf }]: [string, Required<Size>]): Promise<Piece[] | undefined> {
    const shapeAt = (size: number): Point => ({ ...shape, [name]: size });
    const rehearse = (size: number): Promise<Rehearsal | undefined> => orNothing(stage.rehearse(shapeAt(size), usual));
    const range = { from: min, to: max, step: multipleOf };
    const spans = await spansOf(rehearse, range, shape[name] as number, numbersIn(family));
    const pieces = await piecesOf(spans ?? [], shapeAt);
    if (pieces.length > 0) return pieces;
    return options.free === undefined
      ? undefined
      : refuse(
          family,
          `${name} cannot stay free: its kernels or its commands change with ${name} in a way that no formula was found for. Emit a module for each value`,
        );
  }

  async function atShape(): Promise<Piece[]> {
    const rehearsal = await stage.rehearse(shape, usual);
    const formulas = rehearsal.quantities.map((plus) => ({ times: 0, plus }));
    const pieces = await piecesOf([{ from: 0, to: 0, step: 1, rehearsal, formulas }], () => shape);
    return pieces.length > 0
      ? pieces
      : refuse(family, 'its program computes with its parameters, which a module cannot');
  }

  const pieces = size && (await over(size));
  const buffers = Object.entries(family.buffers(shape)).flatMap(([name, each]) =>
    each === undefined || 'parameter' in each ? [] : [[name, typeOf(each)] as const],
  );
  return {
    name: family.name,
    shape,
    tiling,
    free: pieces && size?.[0],
    buffers: Object.fromEntries(buffers),
    parameters,
    fixed,
    unnamed: [
      ...(size === undefined ? sizesOf(family).map(([name]) => name) : []),
      ...(freedom.isLibrary ? [] : Object.keys(fixed)),
    ],
    pieces: pieces ?? (await atShape()),
    kernels: stage.kernels,
  };
}
