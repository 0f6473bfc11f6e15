/** Makes ptxas assemble, at the end of a test file, every kernel that its tests loaded. */
import { either as E } from 'fp-ts';
import { type Executor, executor, type Kernel, type Source } from 'isokernel';
import { printPtx } from 'isokernel/ptx';
import { afterAll } from 'vitest';
import { assembleAll, testedTargets } from './ptxas.js';

const loaded = new Set<Kernel>();

/** A kernel that is over a target's limits is refused, and that is no fault here. */
afterAll(() =>
  assembleAll(
    [...loaded]
      .flatMap((kernel) => testedTargets.map((target) => printPtx(kernel, { target, debug: target === 'sm_80' })))
      .flatMap((printed) => (E.isRight(printed) ? [printed.right] : [])),
  ),
);

function note(source: Source) {
  if ('body' in source) loaded.add(source);
  else if (E.isRight(source.reading)) loaded.add(source.reading.right);
}

export const assembling = ({ name, execute }: Executor): Executor =>
  executor(name, {
    async Load(command) {
      const outcome = await execute(command);
      if (E.isRight(outcome)) note(command.source);
      return outcome;
    },
    otherwise: execute,
  });
