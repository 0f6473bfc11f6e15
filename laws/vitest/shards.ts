/** vitest's `--shard` deals out whole files. This lets it split the sweeps inside a file too. */
import type { BaseSequencer, TestSpecification, Vitest } from 'vitest/node';
import type { CheckOptions } from '../options.js';

declare module 'vitest' {
  interface ProvidedContext {
    isokernelShard: CheckOptions['shard'];
  }
}

export const isSweep = (path: string): boolean => /\.sweep\.(test|spec)\.[cm]?[jt]sx?$/.test(path);

/**
 * A plugin for vitest's config. Under `--shard`, every shard then runs each file named `*.sweep.test.ts`, and there
 * `toHoldParity` tries only that shard's part of its tilings and cases. Other files are dealt out as usual.
 */
export const shardSweeps = (): {
  readonly name: string;
  readonly configureVitest: (context: { vitest: Vitest }) => void;
} => ({
  name: 'isokernel:shard-sweeps',
  configureVitest({ vitest }) {
    const { shard, sequence } = vitest.config;
    if (shard === undefined) return;
    vitest.provide('isokernelShard', shard);
    // vitest refuses more shards than files, unless it is told that a shard may be empty.
    vitest.config.passWithNoTests = true;
    sequence.sequencer = class extends (sequence.sequencer as typeof BaseSequencer) {
      override async shard(files: TestSpecification[]): Promise<TestSpecification[]> {
        const dealt = await super.shard(files.filter(({ moduleId }) => !isSweep(moduleId)));
        return [...files.filter(({ moduleId }) => isSweep(moduleId)), ...dealt];
      }
    };
  },
});
