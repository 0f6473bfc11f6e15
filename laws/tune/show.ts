/** A tuning's timings as text. */
import { type Point, showPoint } from '../../src/family/space.js';
import { table } from '../table.js';
import type { TuneReport } from './tune.js';

const ROWS = 8;

function showRate(rate: number, unit: string): string {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(rate) / 3)));
  return `${(rate / 1000 ** power).toPrecision(3)} ${['', 'k', 'M', 'G', 'T'][power]}${unit}/s`;
}

/** Each back end's fastest few and its slowest. What they all have in common is left to the winner's line. */
export function showTimings({ timings, untimed, winner, shape, unit }: TuneReport): string {
  if (winner === undefined) return 'No tiling passed, so none was timed.';
  const backends = [...new Set(timings.map(({ backend }) => backend))];
  const shown = backends.flatMap((backend) => {
    const own = timings.filter((timing) => timing.backend === backend);
    return own
      .map((timing, index) => ({ ...timing, rank: index + 1 }))
      .filter(({ rank }) => rank < ROWS || rank === own.length);
  });
  const varies = (name: string): boolean => shown.some(({ tiling }) => tiling[name] !== winner.tiling[name]);
  const names = Object.keys(winner.tiling).filter(varies);
  const cells = (tiling: Point): string[] => names.map((name) => String(tiling[name]));
  const rows = shown.map(({ rank, backend, milliseconds, rate, tiling }) => [
    String(rank),
    backend,
    milliseconds.toFixed(3),
    showRate(rate, unit),
    ...cells(tiling),
  ]);
  const place = Object.keys(shape).length === 0 ? '' : ` at ${showPoint(shape)}`;
  const more = untimed.length === 0 ? '' : `; more seconds would time ${untimed.length} more`;
  return [
    `Timed ${timings.length}${place}${more}`,
    table([['#', 'on', 'ms', 'rate', ...names], ...rows], '  '),
    `Winner on ${winner.backend}, at ${showRate(winner.rate, unit)}: ${showPoint(winner.tiling) || 'the only tiling'}`,
  ].join('\n');
}
