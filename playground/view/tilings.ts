/** The grid of tilings, where the sweep's last name runs across and the others down, and the row of a file's cases. */
import { type Point, pointKey, showPoint, tilingsIn } from '../../src/family/space.js';
import type { CheckedCase, CheckedTiling } from '../engine/protocol.js';
import { element, showTime } from './dom.js';

const signs = { passed: '✓', unchecked: '○', failed: '✕', refused: '!', skipped: '–' } as const;
const words = { passed: 'passed', unchecked: 'no fault', failed: 'failed', refused: 'GPU refused', skipped: 'not run' };

const cell = (state: CheckedTiling['state'], text: string, properties: Partial<HTMLButtonElement>): HTMLElement =>
  element('button', { className: `cell ${state}`, ...properties }, `${signs[state]} ${text}`);

/** The fastest first. */
export const timedIn = ({ tilings }: CheckedCase): CheckedTiling[] =>
  tilings
    .filter(({ milliseconds }) => milliseconds !== undefined)
    .sort((a, b) => (a.milliseconds ?? 0) - (b.milliseconds ?? 0));

export function tilingsView(
  checked: CheckedCase,
  selected: CheckedTiling,
  select: (tiling: CheckedTiling) => void,
): HTMLElement {
  const [timed, verdicts] = [timedIn(checked), new Map(checked.tilings.map((each) => [pointKey(each.tiling), each]))];
  const slowest = timed.at(-1)?.milliseconds ?? 0;

  function cellAt(point: Point): HTMLElement {
    const verdict = verdicts.get(pointKey(point)) as CheckedTiling;
    const { state, findings, notes, milliseconds } = verdict;
    const untimed = state === 'passed' && timed.length > 0 ? 'untimed' : words[state];
    const button = cell(state, milliseconds === undefined ? (findings[0]?.kind ?? untimed) : showTime(milliseconds), {
      title: [...findings.map(({ message }) => message), ...notes].join('\n'),
      ariaLabel: `${showPoint(point)} ${words[state]}`,
      ariaPressed: String(verdict === selected),
      onclick: () => select(verdict),
    });
    button.classList.toggle('fastest', verdict === timed[0] && timed.length > 1);
    if (milliseconds !== undefined && slowest > 0) button.style.setProperty('--share', String(milliseconds / slowest));
    return element('td', {}, button);
  }

  const axes = Object.entries(checked.sweep);
  const [down, across] = [Object.fromEntries(axes.slice(0, -1)), Object.fromEntries(axes.slice(-1))];
  const heading = (point: Point, scope: string): HTMLElement => element('th', { scope }, showPoint(point));
  const columns = tilingsIn(across);
  const row = (point: Point, cellOf: (column: Point) => HTMLElement): HTMLElement =>
    element('tr', {}, axes.length > 1 && heading(point, 'row'), ...columns.map(cellOf));
  const head = row({}, (column) => heading(column, 'col'));
  const rows = tilingsIn(down).map((point) => row(point, (column) => cellAt({ ...point, ...column })));
  return element('table', { className: 'tilings' }, head, ...rows);
}

export const casesView = (
  cases: readonly CheckedCase[],
  selected: number,
  select: (index: number) => void,
): HTMLElement =>
  element(
    'div',
    { className: 'cases' },
    ...cases.map(({ name, state }, index) =>
      cell(state, name, {
        ariaLabel: `${name} ${words[state]}`,
        ariaPressed: String(index === selected),
        onclick: () => select(index),
      }),
    ),
  );
