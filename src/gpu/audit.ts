/** Fails a run in which a command was built and never run. */
import { andThen, pure, taken } from '../free/free.js';
import { Ledger } from '../free/ledger.js';
import { placed } from '../free/trace.js';
import { invalidArgument } from './error.js';
import type { Gpu } from './program.js';

/**
 * A fresh ledger, and the program that checks it once `program` has succeeded. `excuse` sees the result first, if any
 * command has yet to run.
 */
export function audited<A>(
  program: Gpu<A>,
  excuse?: (result: A) => void,
): { readonly program: Gpu<A>; readonly ledger: Ledger } {
  const ledger = new Ledger();
  const check = (result: A): Gpu<A> => {
    if (excuse !== undefined && ledger.owed.length > 0) excuse(result);
    const dropped = ledger.dropped('command');
    if (dropped !== undefined) throw invalidArgument(placed(dropped.at, dropped.message));
    return pure(result);
  };
  return { program: taken(andThen(program, check)), ledger };
}
