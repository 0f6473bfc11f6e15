/**
 * What watching a device gives: dispatches as plain data, which can be checked later or in another process.
 * This folder loads into every process of a command, so it imports no reader and no evaluator.
 */

/** A compute pipeline's text and constants. */
export interface ShaderText {
  readonly code: string;
  /** The module's label, or else the pipeline's, or else empty. */
  readonly label: string;
  readonly entry: string | undefined;
  readonly constants: Readonly<Record<string, number>>;
  /** The same for pipelines that differ only in their labels and layouts. */
  readonly key: string;
  /** For messages. */
  readonly name: string;
}

/** A texture view. Its texels are read as `textureLoad` gives them: four words each, level by level and plane by plane. */
export interface ViewShape {
  readonly format: string;
  readonly texel: 'f32' | 'i32' | 'u32';
  readonly dimension: GPUTextureViewDimension;
  readonly width: number;
  readonly height: number;
  readonly depthOrArrayLayers: number;
  readonly mipLevelCount: number;
  readonly sampleCount: 1 | 4;
  readonly isSwizzled: boolean;
}

export interface Contents<A = Uint8Array> {
  readonly before: A;
  /** Absent if the shader cannot write to it. */
  readonly after?: A;
}

export type Bound<A = Uint8Array> = { readonly group: number; readonly binding: number; readonly label: string } & (
  | ({ readonly kind: 'buffer' } & Contents<A>)
  | ({ readonly kind: 'texture'; readonly shape: ViewShape } & Contents<A>)
  | { readonly kind: 'sampler'; readonly descriptor: GPUSamplerDescriptor }
  | { readonly kind: 'unread'; readonly reason: string; readonly shape?: ViewShape }
);

export type Grid = readonly [number, number, number];

/** Where a dispatch came from. Places are `file:line:column`. */
export interface Origin {
  /** The JavaScript that called `dispatchWorkgroups`. */
  readonly dispatchedAt?: string;
  /** If that is in `node_modules`, the nearest caller that is not. */
  readonly calledFrom?: string;
  /** The labels that the program gave, by `pipeline`, `pass`, `encoder` and `device`. */
  readonly labels: Readonly<Record<string, string>>;
}

export interface Capture {
  readonly shader: ShaderText;
  /** Which of this shader's dispatches on its device it is, from 1. */
  readonly ordinal: number;
  readonly grid: Grid;
  readonly bindings: readonly Bound[];
  readonly immediates: Uint8Array;
  /** The sizes that the device may have used. */
  readonly subgroupSizes: { readonly min: number; readonly max: number };
  readonly origin: Origin;
}

/** Takes what happens on a device. Each submitted dispatch is either taken or counted. */
export interface Sink {
  readonly take: (capture: Capture) => void;
  /** Dispatches that were not captured. A negative count takes back an earlier one. */
  readonly count: (shader: string, reason: string, dispatches: number) => void;
}

/** What one dispatch may bind. */
export const mostBytes = 2 ** 30;

export const reasons = {
  repeat: 'it repeats a shader that has had its share of the budget',
  pending: 'the run ended before its buffers could be read back',
  refused: 'the device refused its commands',
  lost: 'the device was destroyed or lost before its buffers could be read back',
  backlog: 'too many bytes of earlier dispatches were waiting to be read back',
  large: 'it binds more than 1 GiB',
  faulty: 'a finding in the shader lets a device give other results',
  early: 'it uses something that was made before the device was wrapped',
} as const;

/** A tally by shader stops naming shaders at this many, so that a program that makes them without end costs no more. */
export const mostNamed = 2000;
export const otherShaders = 'other shaders';
