/** Makes ptxas assemble, at the end of a test file, every kernel that its tests loaded. */
import { either as E } from 'fp-ts';
import { type Executor, executor, type Kernel, type Source } from 'isokernel';
import { assembleAll, hasPtxas, printAll } from './ptxas.js';

const loaded = new Set<Kernel>();

/** A real card's driver assembles them itself. */
const wanted = hasPtxas && process.env['ISOKERNEL_GPU'] === undefined;

export function assembleLoaded() {
  const kernels = [...loaded];
  loaded.clear();
  assembleAll(kernels.flatMap(printAll));
}

function note(source: Source) {
  if ('body' in source) loaded.add(source);
  else if (E.isRight(source.reading)) loaded.add(source.reading.right);
}

export function assembling(inner: Executor): Executor {
  if (!wanted) return inner;
  return executor(inner.name, {
    async Load(command) {
      const outcome = await inner.execute(command);
      if (E.isRight(outcome)) note(command.source);
      return outcome;
    },
    otherwise: inner.execute,
  });
}
