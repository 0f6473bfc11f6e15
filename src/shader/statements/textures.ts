/** Textures and samplers, as a kernel sees them. */
import { type Integer, vec, type Vector } from '../../types/type.js';
import type { Exp } from '../expressions/exp-types.js';
import { expOf } from '../expressions/exp.js';
import type { Value } from '../expressions/make.js';
import { effect, effectValue, type Shader } from '../program.js';
import { type Site, siteOf } from '../site.js';
import { broadcast, type Draft, type Term, termOf } from '../term.js';

/** The scalar types that texels have in a kernel. */
export type Texel = Integer | 'f32';

/** A texel's column and row. */
export type Coordinates = Exp<Vector<Integer, 2>>;

/** A sampler binding. */
export class SamplerRef {
  /** @internal */
  constructor(
    /** @internal */
    readonly root: Term,
  ) {}
}

abstract class Texture<S extends Texel> {
  /** @internal */
  constructor(
    protected readonly root: Term,
    readonly texel: S,
  ) {}

  /** Its width and height. */
  get size(): Exp<'vec2<u32>'> {
    return expOf({ kind: 'textureSize', type: 'vec2<u32>', texture: this.root });
  }

  /** @internal */
  protected texelAt(coordinates: Coordinates, at: Site): Draft<'textureLoad'> {
    const operands = { texture: this.root, coordinates: termOf(coordinates, 'u32') };
    return { kind: 'textureLoad', type: vec(4, this.texel), at, ...operands };
  }
}

/** A read-only texture. Reading it is pure. */
export class SampledTexture<S extends Texel = Texel> extends Texture<S> {
  /** One texel. */
  at(coordinates: Coordinates): Exp<Vector<S, 4>> {
    return expOf(this.texelAt(coordinates, siteOf(this.at)));
  }

  /** The filtered value at a point, where (0, 0) and (1, 1) are the texture's corners. */
  sample(this: SampledTexture<'f32'>, sampler: SamplerRef, point: Exp<'vec2<f32>'>): Exp<'vec4<f32>'> {
    const operands = { texture: this.root, sampler: sampler.root, coordinates: termOf(point, 'f32') };
    return expOf({ kind: 'textureSample', type: 'vec4<f32>', at: siteOf(this.sample), ...operands });
  }
}

/** A storage texture. */
export class StorageTexture<S extends Texel = Texel> extends Texture<S> {
  /** One texel, if the binding's access lets it be read. */
  load(coordinates: Coordinates): Shader<Exp<Vector<S, 4>>> {
    return effectValue(this.texelAt(coordinates, siteOf(this.load)));
  }

  /** Overwrites one texel. */
  store(coordinates: Coordinates, value: Value<Vector<S, 4>>): Shader<void> {
    const at = siteOf(this.store);
    const operands = { coordinates: termOf(coordinates, 'u32'), value: broadcast(value, vec(4, this.texel), at) };
    return effect({ kind: 'textureStore', at, texture: this.root, ...operands });
  }
}
