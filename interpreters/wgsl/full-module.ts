/** Spells f16, subgroup matrices, textures and samplers. A simple page never loads this. */
import type { SamplerSlot, TextureSlot } from '../../src/ir/kernel.js';
import { textureTypeName } from '../../src/ir/operations/texture.js';
import { isFragment, scalarIn } from '../../src/types/inspect.js';
import type { Type } from '../../src/types/type.js';
import { Module } from './module.js';

export class FullModule extends Module {
  handleType(slot: TextureSlot | SamplerSlot): string {
    if (slot.space === 'sampler') return slot.sampling === 'comparison' ? 'sampler_comparison' : 'sampler';
    if (slot.depth === true) return textureTypeName(slot);
    const template = slot.format === undefined ? slot.texel : `${slot.format}, ${slot.access.replace('-', '_')}`;
    return `${textureTypeName(slot)}<${template}>`;
  }

  override type(type: Type): string {
    if (scalarIn(type) === 'f16') {
      this.directives.add('enable f16;');
      return (type as string).replace('<f16>', 'h');
    }
    if (!isFragment(type)) return super.type(type);
    this.directives.add('enable chromium_experimental_subgroup_matrix;');
    this.directives.add('diagnostic(off, chromium.subgroup_matrix_uniformity);');
    return `subgroup_matrix_${type.use}<${this.type(type.element)}, ${type.columns}, ${type.rows}>`;
  }
}
