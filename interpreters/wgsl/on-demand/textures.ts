/** The text of the statements on textures. */
import type { SamplerSlot, TextureSlot } from '../../../src/ir/kernel.js';
import { textureTypeName } from '../../../src/ir/operations/texture.js';
import type { Id, TextureSample } from '../../../src/ir/statement.js';
import type { Body, Rules } from '../body.js';
import { atom, call, type Expression, MEMORY } from '../expression.js';
import { effect, pure } from '../statements.js';

const slotOf = (texture: Id, { module }: Body): TextureSlot => module.symbols.globals.get(texture) as TextureSlot;
const named = (id: Id, { module }: Body): Expression => atom(module.spell(id));

/** Those of the operands that are present. */
const present = (body: Body, ...ids: readonly (Id | undefined)[]): Expression[] =>
  ids.flatMap((id) => (id === undefined ? [] : [body.use(id)]));

function printSample(statement: TextureSample, body: Body): Expression {
  const { texture, sampler, coordinates, layer, level, gradients, offset, reference, gather } = statement;
  const isDepth = slotOf(texture, body).depth === true;
  const compares = reference === undefined ? '' : 'Compare';
  const name =
    gather !== undefined ? `Gather${compares}` : gradients !== undefined ? 'SampleGrad' : `Sample${compares}Level`;
  return call(`texture${name}`, [
    ...(gather === undefined || isDepth ? [] : [atom(`${gather}`)]),
    named(texture, body),
    named(sampler, body),
    ...present(body, coordinates, layer, level, ...(gradients ?? []), reference),
    ...(name === 'SampleLevel' && level === undefined ? [atom(isDepth ? '0' : '0.0')] : []),
    ...(offset === undefined ? [] : [atom(`vec${offset.length}(${offset.join(', ')})`)]),
  ]);
}

const queries = { layers: 'textureNumLayers', levels: 'textureNumLevels', samples: 'textureNumSamples' };

export const textureRules: Pick<Rules, `texture${'Size' | 'Load' | 'Sample' | 'Store'}`> = {
  textureSize: pure(({ texture, of, level }, body) =>
    call(of === undefined ? 'textureDimensions' : queries[of], [named(texture, body), ...present(body, level)]),
  ),
  textureLoad: pure(({ texture, coordinates, layer, level, sample }, body) => {
    const lacksLevel = slotOf(texture, body).format === undefined && (level ?? sample) === undefined;
    return call('textureLoad', [
      { ...named(texture, body), reads: [MEMORY] },
      ...present(body, coordinates, layer, level, sample),
      ...(lacksLevel ? [atom('0')] : []),
    ]);
  }),
  textureSample: pure(printSample),
  textureStore: effect(({ texture, coordinates, layer, value }, body) =>
    call('textureStore', [named(texture, body), ...present(body, coordinates, layer, value)]),
  ),
};

export function handleType(slot: TextureSlot | SamplerSlot): string {
  if (slot.space === 'sampler') return slot.sampling === 'comparison' ? 'sampler_comparison' : 'sampler';
  if (slot.depth === true) return textureTypeName(slot);
  const template = slot.format === undefined ? slot.texel : `${slot.format}, ${slot.access.replace('-', '_')}`;
  return `${textureTypeName(slot)}<${template}>`;
}
