/** Spells the types that need an extension: f16 and subgroup matrices. A simple page never loads this. */
import { isFragment, scalarIn } from '../../src/types/inspect.js';
import type { Type } from '../../src/types/type.js';
import { Module } from './module.js';

export class FullModule extends Module {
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
