/** The grid of tilings: the sweep's last name runs across, and the others down. Each cell has its verdicts and its time. */
import { countTilings, type Point, pointKey, showPoint, tilingAt } from '../../src/family/space.js';
import type { Checked } from '../engine/protocol.js';
import { backendName, element, showTime } from './dom.js';

function cell({ report }: Checked, tiling: Point, selected: Point, select: (tiling: Point) => void): HTMLElement {
  const isThis = (row: { readonly tiling: Point }): boolean => pointKey(row.tiling) === pointKey(tiling);
  const rows = report.tilings.filter(isThis);
  const timings = report.timings ?? [];
  const timing = timings.find(isThis);
  const verdict = rows.length === 0 ? 'skipped' : rows.every(({ ok }) => ok) ? 'passed' : 'failed';
  const notes = [
    ...rows.map(({ backend, ok }) => `${backendName(backend)}: ${ok ? 'passed' : 'failed'}`),
    ...report.dropped.filter(isThis).map(({ backend, reason }) => `${backendName(backend)}: ${reason}`),
  ];
  const button = element(
    'button',
    {
      className: `cell ${verdict}${timing !== undefined && timing === timings[0] && timings.length > 1 ? ' fastest' : ''}`,
      title: notes.join('\n'),
      ariaLabel: `${showPoint(tiling)} ${verdict}`,
      ariaPressed: String(isThis({ tiling: selected })),
      onclick: () => select(tiling),
    },
    `${{ passed: '✓', failed: '✕', skipped: '–' }[verdict]} ${timing === undefined ? verdict : showTime(timing.milliseconds)}`,
  );
  const slowest = timings.at(-1)?.milliseconds ?? 0;
  if (timing !== undefined && slowest > 0) button.style.setProperty('--share', String(timing.milliseconds / slowest));
  return element('td', {}, button);
}

export function tilingsView(checked: Checked, selected: Point, select: (tiling: Point) => void): HTMLElement {
  const axes = Object.entries(checked.sweep);
  const [down, across] = [Object.fromEntries(axes.slice(0, -1)), Object.fromEntries(axes.slice(-1))];
  const pointsOf = (space: typeof down): Point[] =>
    Array.from({ length: countTilings(space) }, (_, i) => tilingAt(space, i));
  const heading = (point: Point, scope: string): HTMLElement => element('th', { scope }, showPoint(point));
  return element(
    'table',
    { className: 'tilings' },
    element('tr', {}, element('td'), ...pointsOf(across).map((column) => heading(column, 'col'))),
    ...pointsOf(down).map((row) =>
      element(
        'tr',
        {},
        heading(row, 'row'),
        ...pointsOf(across).map((column) => cell(checked, { ...row, ...column }, selected, select)),
      ),
    ),
  );
}
