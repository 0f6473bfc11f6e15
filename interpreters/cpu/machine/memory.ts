/** One buffer, texture, table or workgroup variable as a dispatch sees it: its bytes, and the shadows beside them. */
import type { Sampler, TextureDescription } from '../../../src/ir/operations/texture.js';
import { containsType, isArray, isStruct, partType, scalarIn } from '../../../src/types/inspect.js';
import { offsetOf, partAt, runtimeLength } from '../../../src/types/layout.js';
import { isHalf } from '../../../src/types/scalars.js';
import type { Type } from '../../../src/types/type.js';
import { AccessLog } from './access-log.js';
import type { Release, SharedSpace } from './clock.js';
import { type Coverage, skipped } from './coverage.js';
import { Shadows, taintOf } from './shadows.js';

export interface Texture extends TextureDescription {
  readonly bytes: Uint8Array;
}

/** The shadow value of workgroup memory that nothing has written. A load turns it into a taint of its own. */
const unwritten = taintOf('uninitialized', 0);

const hasHalves = (type: Type): boolean => containsType(type, (part) => isHalf(scalarIn(part)));

export class Memory {
  readonly ints: Int32Array;
  readonly halves: Uint16Array;
  /** From a byte offset to the cell that the shadows keep for it. */
  readonly shift: number;
  /** The number of run-time elements. */
  readonly length: number;
  shadows: Shadows | undefined = undefined;
  /** For a binding, when only some workgroups run. */
  coverage: Coverage | undefined = undefined;
  reads: AccessLog | undefined = undefined;
  writes: AccessLog | undefined = undefined;
  /** Atomic stores, and the atomics that add to what was there. */
  clears: AccessLog | undefined = undefined;
  updates: AccessLog | undefined = undefined;
  /** For each family of atomic operators that commute with each other. */
  readonly atomics = new Map<string, AccessLog>();
  readonly releases = new Map<number, Release>();
  /** Whether any of its contents were used, and whether it was written at an index that is undecided. */
  wasRead = false;
  scrambled = false;
  /** A buffer in which a taint stays with its value. */
  isScratch = false;

  /** `bytes` start at a multiple of 4. Without a `space`, nothing can write to it. */
  constructor(
    readonly name: string,
    readonly type: Type,
    readonly bytes: Uint8Array,
    readonly space: SharedSpace | undefined,
    private readonly bounded: boolean,
    readonly texture?: Texture,
    readonly sampler?: Sampler,
  ) {
    this.ints = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length >>> 2);
    this.halves = new Uint16Array(bytes.buffer, bytes.byteOffset, bytes.length >>> 1);
    this.shift = texture !== undefined && bounded ? 0 : hasHalves(type) ? 1 : 2;
    this.length = runtimeLength(type, bytes.length);
  }

  private get cells(): number {
    return (this.bytes.length >>> this.shift) + 1;
  }

  /** Whether any of its scalars may have a shadow value. */
  get hasShadows(): boolean {
    return this.shadows !== undefined || this.coverage !== undefined;
  }

  newLog(fades = false): AccessLog {
    return new AccessLog(this.cells, this.space ?? 'storage', this.coverage !== undefined, fades);
  }

  annotate(): Shadows {
    return (this.shadows ??= new Shadows(this.cells, this.bounded));
  }

  /** The shadow value that a load at `site` finds. */
  shadowAt(offset: number, site: number): number {
    if (this.coverage?.isUnknown(offset) === true) return skipped;
    const shadow = this.shadows?.get(offset >> this.shift) ?? 0;
    return shadow === unwritten ? taintOf('uninitialized', site, this.describe(offset).index) : shadow;
  }

  setShadow(offset: number, shadow: number): void {
    if (shadow !== 0 || this.shadows !== undefined) this.annotate().set(offset >> this.shift, shadow);
  }

  /** Readies workgroup memory for the next workgroup. The logs stay: all that they hold is in its past. */
  reset(zeroed: boolean): void {
    this.ints.fill(0);
    if (zeroed) this.shadows = undefined;
    else this.annotate().fill(unwritten, 0, this.cells);
  }

  /** How the source would spell the scalar at an offset, and the first array index in that spelling. */
  describe(offset: number): { readonly path: string; readonly index: number } {
    let [type, rest, path] = [this.type, offset, this.name];
    let index: number | undefined;
    for (;;) {
      const part = partAt(type, rest);
      const inner = partType(type, part);
      if (inner === undefined) return { path, index: index ?? 0 };
      path += isStruct(type) ? `.${type.fields[part]?.name ?? part}` : `[${part}]`;
      if (isArray(type)) index ??= part;
      rest -= offsetOf(type, part);
      type = inner;
    }
  }
}
