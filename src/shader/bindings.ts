/** Declarations of what a kernel takes from the host, and the handles that its body gets for them. */
import type { Access } from '../ir/kernel.js';
import { type StorageFormat, type TextureFormat, type TexelOf, texelOf } from '../ir/operations/texture.js';
import { std140 } from '../types/layout.js';
import type { ArrayType, Type } from '../types/type.js';
import type { Exp } from './expressions/exp-types.js';
import type { Labelled } from './statements/memory.js';
import type { Ref } from './statements/ref.js';
import { siteOf } from './site.js';
import { SampledTexture, SamplerRef, StorageTexture, type Texel } from './statements/textures.js';
import type { Term } from './term.js';
import type { SourceLocation } from '../ir/statement.js';

/** Where a binding goes. Without `binding` it takes the lowest free number of its group, which is 0 by default. */
export interface BindingOptions extends Labelled {
  readonly group?: number;
  readonly binding?: number;
}

/** `count` makes an array of that many buffers, which the kernel can index at run time. */
export interface StorageOptions extends BindingOptions {
  readonly count?: number;
}

interface Declared extends BindingOptions {
  readonly at?: SourceLocation;
  /** @internal Makes a texture's or a sampler's handle. It comes with the declaration, so that a page with none leaves it out. */
  readonly handleOf?: (root: Term) => unknown;
}

/** A buffer binding. */
export interface BufferBinding<T extends Type = Type, A extends Access = Access, S = 'storage'> extends Declared {
  readonly space: S;
  readonly type: T;
  readonly access: A;
}

/** A texture binding: a storage texture if it has a `format`. */
export interface TextureBinding<S extends Texel = Texel> extends Declared {
  readonly space: 'texture';
  readonly texel: S;
  readonly access: Access;
}

/** A sampler binding. */
export interface SamplerBinding extends Declared {
  readonly space: 'sampler';
}

/** A kernel's bindings by name. */
export type Bindings = Readonly<
  Record<string, BufferBinding<Type, Access, 'storage' | 'uniform'> | TextureBinding | SamplerBinding>
>;

type Counted<O> = O extends { readonly count: number } ? { readonly count: number } : unknown;

const storage = <A extends Access>(access: A) =>
  function declare<const T extends Type, O extends StorageOptions = BindingOptions>(
    type: T,
    options?: O,
  ): BufferBinding<T, A> & Counted<O> {
    return { ...options, space: 'storage', type, access, at: siteOf(declare) } as never;
  };

/** A read-only storage buffer. The kernel gets an `Exp`. */
export const input = /* @__PURE__ */ storage('read');

/** A storage buffer that the kernel fills. It gets a `Ref`, and is refused if it never writes there. */
export const output = /* @__PURE__ */ storage('write');

/** A storage buffer whose contents the kernel reads and may change. It gets a `Ref`. */
export const inout = /* @__PURE__ */ storage('read-write');

/** A small read-only value, laid out as `std140(type)`. A dispatch can pass it as a host value. */
export function uniform<const T extends Type>(type: T, options?: BindingOptions): BufferBinding<T, 'read', 'uniform'> {
  return { ...options, space: 'uniform', type: std140(type), access: 'read', at: siteOf(uniform) };
}

/** A read-only texture of any format whose texels are `texel`s. */
export function sampledTexture<const S extends Texel>(texel: S, options?: BindingOptions): TextureBinding<S> {
  const handleOf = (root: Term): unknown => new SampledTexture(root, texel);
  return { ...options, space: 'texture', texel, access: 'read', at: siteOf(sampledTexture), handleOf };
}

/** A texture of one format that the kernel writes or, given another `access`, reads. */
export function storageTexture<const F extends StorageFormat>(
  format: F,
  options?: BindingOptions & { readonly access?: Access },
): TextureBinding<TexelOf<F>> & { readonly format: F } {
  return {
    ...options,
    space: 'texture',
    texel: texelOf(format),
    format,
    access: options?.access ?? 'write',
    at: siteOf(storageTexture),
    handleOf: (root) => new StorageTexture(root, texelOf(format)),
  };
}

/** A sampler. A dispatch passes it as plain data. */
export function sampler(options?: BindingOptions): SamplerBinding {
  return { ...options, space: 'sampler', at: siteOf(sampler), handleOf: (root) => new SamplerRef(root) };
}

type Contents<D, T extends Type> = D extends { readonly count: number } ? ArrayType<T> : T;

type Handle<D> = D extends { readonly type: infer T extends Type; readonly access: infer A }
  ? A extends 'read'
    ? Exp<Contents<D, T>>
    : Ref<Contents<D, T>>
  : D extends TextureBinding<infer S>
    ? D extends { readonly format: TextureFormat }
      ? StorageTexture<S>
      : SampledTexture<S>
    : SamplerRef;

/** What a kernel's body gets for bindings `B`. */
export type Handles<B> = { readonly [K in keyof B]: Handle<B[K]> };
