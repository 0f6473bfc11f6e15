/** The rules of texture bindings, and of the statements on them. They allow what WGSL has a builtin function for. */
import { numericOf } from '../../../types/inspect.js';
import type { Scalar, Type } from '../../../types/type.js';
import type { TextureSlot } from '../../kernel.js';
import { axesOf, isArrayed, isCube, sidesOf, textureTypeName, texelOf } from '../../operations/texture.js';
import type { Id, TextureLoad, TextureSample, TextureStore } from '../../statement.js';
import { expectCount, expectType, nameOf, refuse } from '../refusal.js';
import type { Scope } from '../scope.js';
import type { TypingRules } from '../statements.js';

const integers = ['u32', 'i32'] as const;

/** The names of the texture types that a compute shader can have. */
export const textureTypes =
  /^texture_(1d|3d|(depth_)?(2d|cube)(_array)?|(depth_)?multisampled_2d|storage_(1d|2d|2d_array|3d))$/;

/** Whether WebGPU can bind a texture of this format for reading and writing at once. */
export const isReadWriteFormat = ({ format }: TextureSlot): boolean => format?.startsWith('r32') === true;

export function checkTexture(texture: TextureSlot): void {
  const { name, format, access, texel } = texture;
  if (format === undefined) {
    if (access !== 'read') refuse(`The sampled texture '${name}' cannot be written: give it a storage format`);
  } else if (texelOf(format) !== texel)
    refuse(`'${name}' is ${format}, whose texels are ${texelOf(format)}, not ${texel}`);
  else if (access === 'read-write' && !isReadWriteFormat(texture))
    refuse(`'${name}' is ${format}, but only the r32 formats can be both read and written: use two textures`);
}

const lacking = (slot: TextureSlot, what: string): never =>
  refuse(`'${slot.name}' is a ${textureTypeName(slot)}, which takes no ${what}`);

function textureOf(id: Id, scope: Scope, writes = false): TextureSlot {
  const slot = scope.global(id, writes);
  if (slot.space !== 'texture') return refuse(`${nameOf(slot, 'A variable')} is not a texture`);
  if (!textureTypes.test(textureTypeName(slot)) || (slot.depth === true && slot.texel !== 'f32'))
    refuse(`'${slot.name}' is a ${textureTypeName(slot)} of ${slot.texel}, and there is no such texture`);
  return slot;
}

/** An operand that the texture `needs`, `allows` or has no use for. */
function checkOperand(
  [slot, scope]: readonly [TextureSlot, Scope],
  what: string,
  id: Id | undefined,
  { needs = false, allows = needs }: { readonly needs?: boolean; readonly allows?: boolean },
  types: readonly Type[] = integers,
): void {
  if (id === undefined) {
    if (needs) refuse(`'${slot.name}' is a ${textureTypeName(slot)}, which needs a ${what}`);
  } else if (allows) expectType(`The ${what}`, scope.typeOf(id), ...types);
  else lacking(slot, `${what} here`);
}

const pointIn = (slot: TextureSlot, scalar: Scalar): Type => numericOf(scalar, axesOf(slot));
const hasLevels = (slot: TextureSlot): boolean => slot.format === undefined && slot.multisampled !== true;
const texelIn = (slot: TextureSlot): Type => (slot.depth === true ? 'f32' : `vec4<${slot.texel}>`);

function texelAt(slot: TextureSlot, { coordinates, layer }: TextureLoad | TextureStore, scope: Scope): Type {
  if (isCube(slot)) lacking(slot, 'load: sample it');
  expectType("A texel's coordinates", scope.typeOf(coordinates), ...integers.map((each) => pointIn(slot, each)));
  checkOperand([slot, scope], 'layer', layer, { needs: isArrayed(slot) });
  return texelIn(slot);
}

function checkSampler(slot: TextureSlot, { sampler, reference }: TextureSample, scope: Scope): void {
  const global = scope.global(sampler);
  if (global.space !== 'sampler') return refuse('Sampling needs a sampler');
  if ((reference !== undefined) !== (global.sampling === 'comparison'))
    refuse(`'${global.name}' must ${reference === undefined ? 'not ' : ''}be a comparison sampler here`);
  if (global.sampling === undefined && (slot.depth === true || slot.texel !== 'f32'))
    refuse(`'${slot.name}' cannot be filtered, so '${global.name}' must be a non-filtering sampler`);
}

function checkSample(statement: TextureSample, scope: Scope): Type {
  const { coordinates, layer, level, gradients, offset, reference, gather } = statement;
  const slot = textureOf(statement.texture, scope);
  const [on, isDepth, point] = [[slot, scope] as const, slot.depth === true, pointIn(slot, 'f32')];
  if (!hasLevels(slot) || (slot.texel !== 'f32' && gather === undefined))
    refuse(`'${slot.name}' is not a sampled texture of f32: load its texels`);
  checkSampler(slot, statement, scope);
  expectType("A sample's coordinates", scope.typeOf(coordinates), point);
  checkOperand(on, 'layer', layer, { needs: isArrayed(slot) });
  checkOperand(on, 'depth reference', reference, { allows: isDepth }, ['f32']);
  const choosesLevel = gather === undefined && reference === undefined;
  checkOperand(on, 'level', level, { allows: choosesLevel && gradients === undefined }, isDepth ? integers : ['f32']);
  if (gradients !== undefined) expectCount('The number of gradients', gradients.length, 2, 2);
  for (const id of gradients ?? [])
    checkOperand(on, 'gradient', id, { allows: choosesLevel && !isDepth && axesOf(slot) > 1 }, [point]);
  if (offset !== undefined) {
    if (isCube(slot) || axesOf(slot) === 1) lacking(slot, 'offset');
    expectCount("An offset's length", offset.length, axesOf(slot), axesOf(slot));
    for (const part of offset) expectCount('An offset', part, -8, 7);
  }
  if (gather === undefined) return texelIn(slot);
  if (sidesOf(slot) !== 2) lacking(slot, 'gather');
  expectCount('The gathered channel', gather, 0, isDepth ? 0 : 3);
  return `vec4<${slot.texel}>`;
}

export const textureRules: Pick<TypingRules, `texture${'Size' | 'Load' | 'Sample' | 'Store'}`> = {
  textureSize({ texture, of, level }, scope) {
    const slot = textureOf(texture, scope);
    checkOperand([slot, scope], 'level', level, { allows: of === undefined && hasLevels(slot) });
    if (of === undefined) return numericOf('u32', sidesOf(slot));
    const has = { layers: isArrayed(slot), levels: hasLevels(slot), samples: slot.multisampled === true };
    return has[of] ? 'u32' : lacking(slot, `count of ${of}`);
  },
  textureLoad(statement, scope) {
    const slot = textureOf(statement.texture, scope);
    if (slot.access !== 'read' && !isReadWriteFormat(slot))
      refuse(`'${slot.name}' is written, and only the r32 formats can be read as well: use two textures`);
    checkOperand([slot, scope], 'level', statement.level, { allows: hasLevels(slot) });
    checkOperand([slot, scope], 'sample index', statement.sample, { needs: slot.multisampled === true });
    return texelAt(slot, statement, scope);
  },
  textureSample: checkSample,
  textureStore(statement, scope) {
    const texel = texelAt(textureOf(statement.texture, scope, true), statement, scope);
    expectType('The stored texel', scope.typeOf(statement.value), texel);
  },
};
