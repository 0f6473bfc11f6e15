/**
 * Programmatic dependent launch. A kernel with the hint `early` lets the next one start at once, and may itself start
 * before the last has ended. It waits for that one before it touches any binding that the hint leaves out.
 */
import { bindingsOf, type Global, isReadOnly, type Kernel } from '../../src/ir/kernel.js';
import type { Statement } from '../../src/ir/statement.js';
import { symbolsOf } from '../../src/ir/analysis/symbols.js';
import { placesOf } from '../../src/ir/traversal/walk.js';
import type { Printer } from './printer.js';
import type { Target } from './target.js';

/** The positions of the bindings that are read before the wait. Undefined for a kernel that cannot start early. */
export function earlyBindings(kernel: Kernel, { sm }: Target, indirect: boolean): number[] | undefined {
  const names = kernel.hints?.early;
  if (names === undefined || sm < 90 || indirect) return undefined;
  return bindingsOf(kernel).flatMap((binding, position) =>
    binding.space === 'storage' && isReadOnly(binding) && names.includes(binding.name) ? [position] : [],
  );
}

/** Whether the kernel before may still be using this memory when this one starts. */
export const isLate = ({ kernel, early }: Pick<Printer, 'kernel' | 'early'>, global: Global | undefined): boolean =>
  early !== undefined &&
  (global?.space === 'storage' || global?.space === 'uniform') &&
  !early.some((position) => bindingsOf(kernel)[position] === global);

const wait = ({ code }: Printer): void => code.once('griddepcontrol.wait');

export function waitIfLate(printer: Printer, statement: Statement): void {
  if (printer.early === undefined) return;
  for (const { root } of placesOf(statement))
    if (isLate(printer, symbolsOf(printer.kernel).globals.get(root)) && printer.bound(root).specific !== 'by-value')
      wait(printer);
}

/** Prints a kernel's body. It waits on every path, so that its end also means the end of every kernel before it. */
export function startingEarly(printer: Printer, body: () => void): void {
  const { code, kernel, rings, early } = printer;
  if (early === undefined) return body();
  code.emit('griddepcontrol.launch_dependents');
  if (rings !== undefined || bindingsOf(kernel).some(({ space }) => space === 'texture')) wait(printer);
  code.scoped(body);
  wait(printer);
}
