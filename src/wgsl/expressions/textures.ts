/** The builtin functions of 2D textures. A texture has one mip level, which every level therefore names. */
import type { Id } from '../../ir/statement.js';
import { type Type, vec } from '../../types/type.js';
import { type Builtin, expectArguments, nothing } from './builtins.js';
import { type Argument, type Context, define, emit } from '../context.js';
import { refuse, unsupported } from '../refusal.js';
import { asValue, describe, idAs } from '../values.js';

interface Texture {
  readonly texture: Id;
  readonly texels: Type;
  readonly isStorage: boolean;
}

function textureIn(argument: Argument): Texture {
  const { meaning } = argument;
  if (meaning.kind !== 'handle' || meaning.handle.space !== 'texture')
    refuse(argument, `expected a texture, found ${describe(meaning)}`);
  const { texel, format } = meaning.handle;
  return { texture: meaning.id, texels: vec(4, texel), isStorage: format !== undefined };
}

const coordinatesIn = (context: Context, argument: Argument): Id =>
  idAs(context, argument, asValue(argument).type === 'vec2<u32>' ? 'vec2<u32>' : 'vec2<i32>');

export const textureBuiltins: Readonly<Record<string, Builtin>> = {
  textureDimensions: (call) => {
    const { texture } = textureIn(expectArguments(call, 1, 2)[0]);
    return define(call.context, call, { kind: 'textureSize', type: 'vec2<u32>', texture });
  },
  textureNumLevels: (call) => {
    textureIn(expectArguments(call, 1)[0]);
    return define(call.context, call, { kind: 'constant', type: 'u32', value: 1 });
  },
  textureLoad: (call) => {
    const [first, position] = expectArguments(call, 2, 3);
    const { texture, texels, isStorage } = textureIn(first);
    expectArguments(call, isStorage ? 2 : 3);
    const coordinates = coordinatesIn(call.context, position);
    return define(call.context, call, { kind: 'textureLoad', type: texels, texture, coordinates });
  },
  textureStore: (call) => {
    const { context } = call;
    const [first, position, texel] = expectArguments(call, 3);
    const { texture, texels } = textureIn(first);
    const coordinates = coordinatesIn(context, position);
    emit(context, call, { kind: 'textureStore', texture, coordinates, value: idAs(context, texel, texels) });
    return nothing;
  },
  textureSampleLevel: (call) => {
    const [first, second, position] = expectArguments(call, 4, 5);
    if (call.args.length === 5) unsupported(call, 'sampling with an offset');
    const { texture, texels } = textureIn(first);
    const { meaning: sampler } = second;
    if (sampler.kind !== 'handle' || sampler.handle.space !== 'sampler')
      refuse(second, `expected a sampler, found ${describe(sampler)}`);
    const coordinates = idAs(call.context, position, 'vec2<f32>');
    return define(call.context, call, {
      kind: 'textureSample',
      type: texels,
      texture,
      sampler: sampler.id,
      coordinates,
    });
  },
};
