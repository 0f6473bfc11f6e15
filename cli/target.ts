/**
 * What the commands need from a target, whether it is a library kernel, a user's module or a WGSL file.
 * A target's functions fail by throwing: an `InputError` for bad usage or a file that cannot be read (exit status 2),
 * and a `GpuError` such as `kernelError('refused', ...)` for a fault in the kernel (exit status 1).
 */
import type { Subject } from '../laws/target.js';
import type { Family } from '../src/family/family.js';
import type { Point } from '../src/family/space.js';
import type { Eventually } from '../src/gpu/command.js';
import type { Device } from '../src/gpu/device/device.js';
import type { Gpu } from '../src/gpu/gpu.js';
import type { Source } from '../src/ir/source.js';
import type { Abilities } from '../src/ir/abilities.js';
import type { Acceptance } from '../src/ir/finding.js';
import type { Type } from '../src/types/type.js';

/** The options that say what a target is. Repeated ones are lists of their arguments, as they were typed. */
export interface TargetOptions {
  readonly seed: number;
  /** `--shape m=3,k=4` and `--tiling TILE=8`, parsed. Names that are left out are free. */
  readonly shape: Point;
  readonly tiling: Point;
  readonly case?: string;
  readonly define: readonly string[];
  readonly include: readonly string[];
  readonly sweep: readonly string[];
  readonly entry?: string;
  readonly waitsOnWorkgroups?: true;
  readonly weights?: string;
  readonly tensor?: string;
  readonly input?: string;
  /** `--grad`, with its names if it has any. */
  readonly grad?: true | readonly string[];
}

/** What a writable buffer held after a run. The commands unpack, print and save it. */
export interface Output {
  readonly type: Type;
  readonly bytes: Uint8Array;
  /** Its dimensions in a .npy file, if it is more than a flat array. */
  readonly shape?: readonly number[];
}

export type Outputs = Readonly<Record<string, Output>>;

export interface Results {
  readonly outputs: Outputs;
  /** With `--grad`. */
  readonly gradients?: Outputs | undefined;
}

export type OnReady = (outputs: Readonly<Record<string, Type>>) => void;

export interface Whole {
  readonly family: Family;
  readonly shape: Point;
  /** The part of the shape that the user gave. */
  readonly pinned: Point;
  readonly tiling: Point;
}

export interface Target {
  readonly name: string;
  /** It is the library's and needs no findings, so by default `run` takes the fastest back end, not the evaluator. */
  readonly trusted?: true;
  /** For `run`: the findings that its case file or its module accepts. */
  readonly accept?: readonly Acceptance[] | undefined;
  /** For `check` and `tune`: one, or one for each case of a case file. */
  subjects(): Eventually<readonly Subject[]>;
  /**
   * For `run`: runs once on an open device, and gives every writable buffer by name. The executor takes the findings.
   * `onReady` gets those buffers' types once all files are read and before any dispatch, and may throw.
   */
  run(device: Device, onReady?: OnReady): Gpu<Results>;
  /** For `emit`: what a device with these abilities would be given, in order; with `grad`, for the two modes. */
  sources(abilities: Abilities): Eventually<readonly Source[]>;
  /** For `emit --to ts`, unless it is one kernel: its family, at the shape and the tiling that `sources` takes. */
  readonly whole?: ((abilities: Abilities) => Whole) | undefined;
}
