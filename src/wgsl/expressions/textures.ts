/** The builtin functions of textures that a compute shader may call. The checker refuses those that a texture lacks. */
import { axesOf, isArrayed, isCube, sidesOf, textureTypeName } from '../../ir/operations/texture.js';
import type { Id, TextureSample, TextureSize } from '../../ir/statement.js';
import { numericOf } from '../../types/inspect.js';
import { type Type, vec } from '../../types/type.js';
import { apply, cast } from './apply.js';
import { type Builtin, type BuiltinCall, expectArguments, nothing } from './builtins.js';
import { type Argument, type Computed, define, emit, type HandleType, type Value } from '../context.js';
import { known, leafOf } from './numbers.js';
import { refuse } from '../refusal.js';
import { asValue, coerce, describe, idAs, idOf } from '../values.js';

type Texture = Extract<HandleType, { readonly space: 'texture' }>;

/** A call's arguments, taken in order. Which there are depends on the texture's type. */
class Arguments {
  readonly texture: Id;
  readonly slot: Texture;
  private taken: number;

  /** The texture is the argument at `position`. */
  constructor(
    readonly call: BuiltinCall,
    position = 0,
  ) {
    const argument = call.args[position] ?? refuse(call, `${call.name} needs a texture`);
    const { meaning } = argument;
    if (meaning.kind !== 'handle' || meaning.handle.space !== 'texture')
      refuse(argument, `expected a texture, found ${describe(meaning)}`);
    [this.texture, this.slot, this.taken] = [meaning.id, meaning.handle, position + 1];
  }

  get hasMore(): boolean {
    return this.taken < this.call.args.length;
  }

  /** What a load or a sample gives. */
  get texel(): Type {
    return this.slot.depth === true ? 'f32' : vec(4, this.slot.texel);
  }

  next(what: string): Argument {
    const { call, slot } = this;
    return call.args[this.taken++] ?? refuse(call, `${call.name} of a ${textureTypeName(slot)} needs ${what}`);
  }

  end(): void {
    expectArguments(this.call, this.taken);
  }

  floats(what: string, count = 1): Id {
    return idAs(this.call.context, this.next(what), numericOf('f32', count));
  }

  integers(what: string, count = 1): Id {
    const argument = this.next(what);
    const scalar = leafOf(asValue(argument).type) === 'u32' ? 'u32' : 'i32';
    return idAs(this.call.context, argument, numericOf(scalar, count));
  }

  layer(): { readonly layer?: Id } {
    return isArrayed(this.slot) ? { layer: this.integers('an array index') } : {};
  }

  /** The constant 0 is left out, as it is in the IR. */
  level(scalar?: 'f32'): { readonly level?: Id } {
    const argument = this.next('a level');
    const given = asValue(argument);
    const value = coerce(given, scalar ?? (given.type === 'u32' ? 'u32' : 'i32'), argument);
    return value.kind === 'known' && value.scalars[0] === 0 ? {} : { level: idOf(this.call.context, argument, value) };
  }

  sampler(compares: boolean): Id {
    const argument = this.next('a sampler');
    const { meaning } = argument;
    if (meaning.kind !== 'handle' || meaning.handle.space !== 'sampler')
      refuse(argument, `expected a sampler, found ${describe(meaning)}`);
    if (compares !== (meaning.handle.sampling === 'comparison'))
      refuse(
        argument,
        `${this.call.name} takes a ${compares ? 'sampler_comparison' : 'sampler that does not compare'}`,
      );
    return meaning.id;
  }
}

function constantsIn(argument: Argument, type: Type, what: string, least: number, most: number): number[] {
  const value = coerce(asValue(argument), type, argument);
  if (value.kind !== 'known') refuse(argument, `${what} must be a constant`);
  const numbers = value.scalars.map(Number);
  if (numbers.some((each) => each < least || each > most)) refuse(argument, `${what} must be from ${least} to ${most}`);
  return numbers;
}

type Choice = Pick<TextureSample, 'level' | 'gradients' | 'reference' | 'gather'>;

/** `choose` takes the arguments between the array index and the offset. */
function sample(args: Arguments, choose: () => Choice): Computed {
  const { call, texture, slot } = args;
  const sampler = args.sampler(call.name.includes('Compare'));
  const operands = { coordinates: args.floats('coordinates', axesOf(slot)), ...args.layer(), ...choose() };
  const offset =
    args.hasMore && !isCube(slot) && axesOf(slot) > 1
      ? { offset: constantsIn(args.next('an offset'), numericOf('i32', axesOf(slot)), 'an offset', -8, 7) }
      : {};
  args.end();
  const type = operands.gather === undefined ? args.texel : vec(4, slot.texel);
  return define(call.context, call, { kind: 'textureSample', type, texture, sampler, ...operands, ...offset });
}

const sampling =
  (choose: (args: Arguments) => Choice): Builtin =>
  (call) => {
    const args = new Arguments(call);
    return sample(args, () => choose(args));
  };

const counting =
  (of: NonNullable<TextureSize['of']>): Builtin =>
  (call) => {
    const args = new Arguments(call);
    args.end();
    return define(call.context, call, { kind: 'textureSize', type: 'u32', texture: args.texture, of });
  };

export const textureBuiltins: Readonly<Record<string, Builtin>> = {
  textureDimensions(call) {
    const args = new Arguments(call);
    const { texture, slot } = args;
    const level = args.hasMore && slot.format === undefined && slot.multisampled !== true ? args.level() : {};
    args.end();
    const type = numericOf('u32', sidesOf(slot));
    return define(call.context, call, { kind: 'textureSize', type, texture, ...level });
  },
  textureNumLayers: counting('layers'),
  textureNumLevels: counting('levels'),
  textureNumSamples: counting('samples'),
  textureLoad(call) {
    const args = new Arguments(call);
    const { texture, slot } = args;
    const position = { coordinates: args.integers('coordinates', axesOf(slot)), ...args.layer() };
    const last =
      slot.format !== undefined
        ? {}
        : slot.multisampled === true
          ? { sample: args.integers('a sample index') }
          : args.level();
    args.end();
    return define(call.context, call, { kind: 'textureLoad', type: args.texel, texture, ...position, ...last });
  },
  textureStore(call) {
    const args = new Arguments(call);
    const position = { coordinates: args.integers('coordinates', axesOf(args.slot)), ...args.layer() };
    const value = idAs(call.context, args.next('a value'), args.texel);
    args.end();
    emit(call.context, call, { kind: 'textureStore', texture: args.texture, ...position, value });
    return nothing;
  },
  textureSampleLevel: sampling((args) => args.level(args.slot.depth === true ? undefined : 'f32')),
  textureSampleGrad: sampling((args) => ({
    gradients: ['ddx', 'ddy'].map((name) => args.floats(name, axesOf(args.slot))),
  })),
  textureSampleCompareLevel: sampling((args) => ({ reference: args.floats('a depth reference') })),
  textureGatherCompare: sampling((args) => ({ reference: args.floats('a depth reference'), gather: 0 })),
  textureGather(call) {
    const [first] = expectArguments(call, 3, 6);
    const args = new Arguments(call, first.meaning.kind === 'handle' ? 0 : 1);
    if ((first.meaning.kind === 'handle') !== (args.slot.depth === true))
      refuse(first, 'textureGather takes a component first, unless the texture holds depths');
    const [gather = 0] =
      args.slot.depth === true
        ? []
        : constantsIn(first, asValue(first).type === 'u32' ? 'u32' : 'i32', 'the component', 0, 3);
    return sample(args, () => ({ gather }));
  },
  textureSampleBaseClampToEdge(call) {
    const [args, { context }] = [new Arguments(call), call];
    const { texture, slot, texel: type } = args;
    if (textureTypeName(slot) !== 'texture_2d') refuse(call, `${call.name} takes a texture_2d<f32>`);
    const sampler = args.sampler(false);
    const point: Value = { kind: 'computed', type: 'vec2<f32>', id: args.floats('coordinates', 2) };
    args.end();
    const size = define(context, call, { kind: 'textureSize', type: 'vec2<u32>', texture });
    const sides = cast(context, call, 'convert', size, 'vec2<f32>');
    const halfTexel = apply(context, call, 'div', [known('f32', [0.5]), sides], call.name);
    const farEdge = apply(context, call, 'sub', [known('f32', [1]), halfTexel], call.name);
    const coordinates = idOf(context, call, apply(context, call, 'clamp', [point, halfTexel, farEdge], call.name));
    return define(context, call, { kind: 'textureSample', type, texture, sampler, coordinates });
  },
};
