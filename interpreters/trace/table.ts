/** Where the device's time went, as text. */
import type { Trace } from './trace.js';

/** A table of a trace's `kernels`: for each, its calls, its time in all and for each call, and its share. */
export function showKernelTimes({ kernels }: Pick<Trace, 'kernels'>): string {
  if (kernels.length === 0)
    return 'Nothing was timed. Give trace the option { timings: true }, and run a program on it.';
  const total = kernels.reduce((sum, { deviceTime }) => sum + deviceTime, 0);
  const calls = kernels.reduce((sum, each) => sum + each.calls, 0);
  const rows = [
    ['Kernel', 'Calls', 'Total ms', 'Each ms', 'Share'],
    ...[...kernels, { name: 'All', calls, deviceTime: total }].map(({ name, calls, deviceTime }) => [
      name,
      String(calls),
      deviceTime.toFixed(3),
      (deviceTime / calls).toFixed(4),
      total === 0 ? '-' : `${((100 * deviceTime) / total).toFixed(1)}%`,
    ]),
  ];
  const padded = (cell: string, column: number): string => {
    const width = Math.max(...rows.map((row) => row[column]?.length ?? 0));
    return column === 0 ? cell.padEnd(width) : cell.padStart(width);
  };
  return rows.map((row) => row.map(padded).join('  ')).join('\n');
}
