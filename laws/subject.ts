/** Makes a family of whatever is to be checked: a bare kernel gets its buffers from its binding types. */
import type { BufferDescription, Contents, InputBuffer, OutputBuffer } from '../src/family/buffers.js';
import { family, type Family, isFamily, type Problem, problemMembers } from '../src/family/family.js';
import { type Choice, type Point, type ShapeSpace, sizeNames } from '../src/family/space.js';
import { Free, pure } from '../src/free/free.js';
import type { DeviceBuffer } from '../src/gpu/device/buffer.js';
import type { Grid } from '../src/gpu/device/dispatch.js';
import { type Gpu, intercept } from '../src/gpu/program.js';
import {
  type BindingSlot,
  bindingsOf,
  type BufferSlot,
  isBufferSlot,
  type Kernel,
  type TextureSlot,
} from '../src/ir/kernel.js';
import { type TextureFormat, usualSampler } from '../src/ir/operations/texture.js';
import { isRuntimeSized, isStruct } from '../src/types/inspect.js';
import { mapValues } from '../src/types/records.js';
import type { Type } from '../src/types/type.js';
import { texelsOf } from './compare/texels.js';
import { assertNames, type CheckOptions, type CommonOptions, refuse } from './options.js';

/** A bare kernel's shapes: for each name a size, a list of choices, or one value. */
export type KernelShapes = Readonly<Record<string, ShapeSpace[string] | Choice>>;

type ShapeOf<S> = {
  readonly [K in keyof S]: S[K] extends readonly (infer C)[]
    ? C extends number
      ? number
      : C
    : S[K] extends string | boolean
      ? S[K]
      : number;
};

/** What a specification sees of bindings `B`. */
type BuffersOf<B> = unknown extends B
  ? Readonly<Record<string, { readonly inout: Type }>>
  : {
      readonly [
        K in keyof B as B[K] extends { readonly count: number }
          ? never
          : B[K] extends { readonly type: Type }
            ? K
            : never
      ]: B[K] extends {
        readonly type: infer T extends Type;
      }
        ? B[K] extends { readonly access: 'read' }
          ? { readonly input: T }
          : { readonly inout: T }
        : never;
    };

type Filled = Contents & Pick<InputBuffer, 'length' | 'blocks'> & Pick<OutputBuffer, 'columns' | 'ulps'>;

/** Options for checking a bare kernel. Each has a default that suits a kernel which maps over arrays of one length. */
export interface KernelCheckOptions<S extends KernelShapes = KernelShapes, B = unknown>
  extends CommonOptions<ShapeOf<S>>, Problem<ShapeOf<S>, BuffersOf<B>> {
  /** `{ n: {} }` by default, or with textures `{ width, height }`. A uniform, or a member of one, with a size's name gets its value. */
  readonly shape?: S;
  /** Lengths and contents. A run-time-sized array's length is by default the product of the sizes. */
  buffers?(shape: ShapeOf<S>): { readonly [K in unknown extends B ? string : keyof B]?: Filled };
  /** By default, one invocation for each unit of that product, or for each texel. */
  grid?(shape: ShapeOf<S>): Grid;
}

/** The options that describe a bare kernel as a family would describe itself. */
const kernelNames = Object.keys({
  buffers: 0,
  grid: 0,
  ...problemMembers,
} satisfies Record<Exclude<keyof KernelCheckOptions, keyof CheckOptions>, 0>);

/** A family that a case file describes. Its user writes no code, so the remedies that a report gives differ. */
export interface CaseFileFamily extends Family {
  readonly isCaseFile: true;
}

/** The family of a bare kernel. Its parameters are uniforms, which may be given as buffers too. */
export interface BareFamily extends Family {
  readonly isBare: true;
}

export const isKernel = (value: unknown): value is Kernel =>
  typeof value === 'object' &&
  value !== null &&
  ['workgroup', 'globals', 'body'].every((key) => Array.isArray((value as Record<string, unknown>)[key]));

const roles = { read: 'input', write: 'output', 'read-write': 'inout' } as const;

const formatOf = ({ format, texel }: TextureSlot): TextureFormat =>
  format ?? (texel === 'f32' ? 'rgba8unorm' : texel === 'u32' ? 'rgba32uint' : 'rgba32sint');

/** A buffer array is one buffer of the family for each of its members. */
const namesOf = (slot: BindingSlot): string[] =>
  'count' in slot && slot.count !== undefined
    ? Array.from({ length: slot.count }, (_, index) => `${slot.name}[${index}]`)
    : [slot.name];

/** What a uniform holds, where it or its members are named after parts of the shape. */
function namedContents({ name, type }: BufferSlot, shape: Point): Contents {
  const point = (key: string): [number, number] => [Number(shape[key]), Number(shape[key])];
  if (!isStruct(type)) return name in shape ? { range: point(name) } : {};
  const named = type.fields.filter((field) => field.name in shape);
  return { range: Object.fromEntries(named.map((field) => [field.name, point(field.name)])) };
}

function axisOf(given: KernelShapes[string]): ShapeSpace[string] {
  if (typeof given === 'object') return given;
  return typeof given === 'number' && Number.isSafeInteger(given) && given >= 0 ? { min: given, max: given } : [given];
}

function familyOfKernel(kernel: Kernel, options: KernelCheckOptions): Family {
  const slots = bindingsOf(kernel);
  const hasTextures = slots.some(({ space }) => space === 'texture');
  const hasArrays = slots.some((slot) => isBufferSlot(slot) && isRuntimeSized(slot.type));
  const texture = { min: 1, max: 512 };
  const { shape: given = hasTextures ? { width: texture, height: texture } : hasArrays ? { n: {} } : {} } = options;
  const space = mapValues<KernelShapes[string], ShapeSpace[string]>(given, axisOf);
  const product = (shape: Point): number => sizeNames(space).reduce((count, name) => count * Number(shape[name]), 1);
  const extent = ({ width, height }: Point): [number, number] =>
    typeof width === 'number' && typeof height === 'number'
      ? [width, height]
      : refuse('a kernel with textures needs a shape with a width and a height');
  const defaultGrid = (shape: Point): Grid => ({ invocations: hasTextures ? extent(shape) : product(shape) });
  const { where, adjust, work, unit, precision, specification, canonical, holds } = options as Problem<Point, never>;

  return family({
    ...({ where, adjust, work, unit, precision, specification, canonical, holds } as object),
    name: kernel.name,
    shape: space,
    buffers(shape) {
      const filled = options.buffers?.(shape as never) ?? {};
      const unknown = Object.keys(filled).find((name) => !slots.some((slot) => slot.name === name));
      if (unknown !== undefined)
        refuse(`${kernel.name} has no binding "${unknown}": it has ${slots.map(({ name }) => name).join(', ')}`);
      const described = slots.flatMap((slot) => {
        if (slot.space === 'sampler') return [];
        const own = filled[slot.name];
        const type = slot.space === 'texture' ? texelsOf(formatOf(slot)) : slot.type;
        const length =
          isRuntimeSized(type) && own?.values === undefined
            ? { length: slot.space === 'texture' ? extent(shape)[0] * extent(shape)[1] : product(shape) }
            : {};
        const usual =
          slot.space === 'uniform'
            ? { parameter: type, ...namedContents(slot, shape) }
            : { [roles[slot.access]]: type, ...length };
        return namesOf(slot).map((name) => [name, { ...usual, ...own }]);
      });
      return Object.fromEntries(described) as Record<string, BufferDescription>;
    },
    *program(device, buffers, shape) {
      const bound: Record<string, unknown> = {};
      const written: { texture: Pick<DeviceBuffer, 'readBytes'>; bytes: DeviceBuffer }[] = [];
      for (const slot of slots) {
        const own = namesOf(slot).map((name) => buffers[name]);
        bound[slot.name] =
          slot.space === 'sampler' ? usualSampler(slot) : 'count' in slot && slot.count !== undefined ? own : own[0];
        if (slot.space !== 'texture') continue;
        const [[width, height], bytes] = [extent(shape), own[0] as DeviceBuffer];
        const made = yield* device.texture({ width, height, format: formatOf(slot) });
        yield* made.writeBytes(yield* bytes.readBytes());
        bound[slot.name] = made;
        if (slot.access !== 'read') written.push({ texture: made, bytes });
      }
      yield* device.dispatch(kernel, bound, options.grid?.(shape as never) ?? defaultGrid(shape));
      for (const { texture, bytes } of written) yield* bytes.writeBytes(yield* texture.readBytes());
    },
  }) as Family;
}

/** The program runs as it is, with the device that it opens being the one under test. */
const familyOfProgram = (program: Gpu<unknown>): Family =>
  family({
    name: 'program',
    buffers: () => ({}),
    program: (device) =>
      intercept(program, ({ tag }) =>
        tag === 'Open' ? pure(device.handle) : tag === 'Close' ? pure(undefined) : undefined,
      ),
  }) as Family;

/** The family to check, and the options that remain for it. */
export function familyOf(
  subject: unknown,
  options: CheckOptions | KernelCheckOptions = {},
): { family: Family; options: CheckOptions } {
  if (isFamily(subject)) return { family: subject, options: options as CheckOptions };
  if (isKernel(subject)) {
    assertNames(options, kernelNames);
    const rest = Object.entries(options).filter(([name]) => name !== 'shape' && !kernelNames.includes(name));
    const bare: BareFamily = { ...familyOfKernel(subject, options as KernelCheckOptions), isBare: true };
    return { family: bare, options: Object.fromEntries(rest) };
  }
  if (subject instanceof Free)
    return { family: familyOfProgram(subject as Gpu<unknown>), options: { cases: 2, ...(options as CheckOptions) } };
  throw new TypeError('The laws check a family, a kernel or a Gpu program, and this is none of them.');
}
