/**
 * Programmatic dependent launch. A kernel with the hint `early` may start before the last has ended, and waits for that
 * one before it touches any binding that the hint leaves out. It also tells the next kernel when to start.
 */
import { bindingsOf, type Global, isReadOnly, type Kernel } from '../../src/ir/kernel.js';
import type { Statement } from '../../src/ir/statement.js';
import { symbolsOf } from '../../src/ir/analysis/symbols.js';
import { placesOf } from '../../src/ir/traversal/places.js';
import type { Printer } from './printer.js';
import type { Target } from './target.js';

const [WAIT, SIGNAL] = ['griddepcontrol.wait', 'griddepcontrol.launch_dependents'];

/** The positions of the bindings that are read before the wait. Undefined for a kernel that cannot start early. */
export function earlyBindings(kernel: Kernel, { sm }: Target, indirect: boolean): number[] | undefined {
  const names = kernel.hints?.early;
  if (names === undefined || sm < 90 || indirect) return undefined;
  return bindingsOf(kernel).flatMap((binding, position) =>
    binding.space === 'storage' && isReadOnly(binding) && names.includes(binding.name) ? [position] : [],
  );
}

/** Whether the kernel before may still be using this memory when this one starts. */
const isLate = ({ kernel, early }: Printer, global: Global | undefined): boolean =>
  (global?.space === 'storage' || global?.space === 'uniform') &&
  early?.some((position) => bindingsOf(kernel)[position] === global) === false;

export function waitForEarlier({ code, early }: Printer): void {
  if (early !== undefined) code.once(WAIT);
}

/**
 * A kernel that streams its inputs lets the next one start at its first barrier after the wait. If that one started
 * sooner, its workgroups would crowd onto the few multiprocessors that have room.
 */
export function signalAtBarrier({ code }: Printer): void {
  if (code.hasPrintedOnce(WAIT)) code.once(SIGNAL);
}

/** With no input to load early, a kernel that has a producer waits once, before its warps take their roles. */
export function waitBeforeRoles(printer: Printer): void {
  if (printer.early?.length === 0) waitForEarlier(printer);
}

/** Otherwise the producer waits before its first copy, and then lets the next kernel start. The rest load meanwhile. */
export function waitInProducer(printer: Printer): void {
  if (printer.early === undefined || printer.early.length === 0) return;
  waitForEarlier(printer);
  printer.code.once(SIGNAL);
}

export function waitIfLate(printer: Printer, statement: Statement): void {
  if (printer.early === undefined) return;
  // Only the producer touches the source of a bulk load.
  if (statement.kind === 'tileLoad' && printer.rings?.plan.transfers.has(statement) === true) return;
  for (const { root } of placesOf(statement))
    if (isLate(printer, symbolsOf(printer.kernel).globals.get(root)) && printer.bound(root).specific !== 'by-value')
      waitForEarlier(printer);
}

/** Prints a kernel's body. It waits on every path, so that its end also means the end of every kernel before it. */
export function startingEarly(printer: Printer, body: () => void): void {
  const { code, kernel, rings, early } = printer;
  if (early === undefined) return body();
  // After bulk copies, the next kernel waits for the whole card. Placed as multiprocessors fall free, workgroups that read the
  // same tiles are no longer neighbours, and that costs more than the earlier start saves.
  if (early.length === 0 && rings === undefined) code.once(SIGNAL);
  if (bindingsOf(kernel).some(({ space }) => space === 'texture')) waitForEarlier(printer);
  code.scoped(body);
  waitForEarlier(printer);
}
