/** A tiling's buffers: each as a table of numbers with a column for each run, and an output as pictures too. */
import { type Column, type Detail, Mark, type Shown } from '../engine/protocol.js';
import { Scalars } from '../engine/scalars.js';
import { element } from './dom.js';
import { marks, marksPicture, valuesPicture } from './pictures.js';

const pageLength = 8;

/** The table, and the function that turns it to a scalar. */
function tableOf(name: string, scalars: Scalars, columns: readonly Column[]): [HTMLElement, (index: number) => void] {
  const runs = columns.map((column) => ({ ...column, values: scalars.in(column.bytes) }));
  const body = element('tbody');
  const last = Math.max(0, scalars.length - pageLength);
  const from = element('input', { type: 'number', min: '0', max: String(last), oninput: () => fill() });
  const start = (): number => Math.max(0, Math.min(last, Math.floor(from.valueAsNumber) || 0));

  function fill(): void {
    const indices = Array.from({ length: Math.min(pageLength, scalars.length) }, (_, row) => start() + row);
    const row = (index: number): HTMLElement => {
      const cells = runs.map(({ values, marks: marked }) => {
        const mark = marked?.[index];
        const title = mark === undefined ? '' : marks[mark]?.words;
        return element('td', { className: mark === Mark.wrong ? 'wrong' : '', title }, values.text(index));
      });
      return element('tr', {}, element('th', { scope: 'row' }, scalars.nameOf(index)), ...cells);
    };
    body.replaceChildren(...indices.map(row));
  }
  function turnTo(index: number): void {
    from.value = String(Math.max(0, Math.min(last, index)));
    fill();
  }

  const firstWrong = runs.map((run) => run.marks?.indexOf(Mark.wrong) ?? -1).find((index) => index >= 0);
  turnTo(firstWrong ?? 0);
  const titles = runs.map(({ title }) => element('th', { scope: 'col' }, title));
  const head = element('tr', {}, element('th', { scope: 'row' }), ...titles);
  const table = element('table', { className: 'values', ariaLabel: name }, element('thead', {}, head), body);
  const pager = element(
    'div',
    { className: 'pager' },
    element('button', { ariaLabel: 'Earlier values', onclick: () => turnTo(start() - pageLength) }, '‹'),
    element('button', { ariaLabel: 'Later values', onclick: () => turnTo(start() + pageLength) }, '›'),
    element('label', {}, 'from value ', from, ` of ${scalars.length}`),
  );
  const scroller = element('div', { className: 'scroll' }, table);
  return [element('div', { className: 'buffer' }, scroller, last > 0 && pager), turnTo];
}

const scalarsOf = (buffer: Shown): Scalars => new Scalars(buffer, buffer.columns[0]?.bytes.length ?? 0);

function outputView(buffer: Shown): HTMLElement[] {
  const { name, columns, reference } = buffer;
  const scalars = scalarsOf(buffer);
  const [first] = columns;
  if (first === undefined || scalars.length === 0) return [];
  const all = [...columns, ...(reference === undefined ? [] : [reference])];
  const [table, pick] = tableOf(name, scalars, all);
  const describe = (index: number): string =>
    [scalars.nameOf(index), ...all.map(({ title, bytes }) => `${title}: ${scalars.in(bytes).text(index)}`)].join('\n');
  const pointing = { length: scalars.length, describe, pick };
  const pictures = [
    valuesPicture(name, first, scalars.in(first.bytes), pointing),
    ...columns.flatMap((column) => (column.marks === undefined ? [] : [marksPicture(column, column.marks, pointing)])),
  ];
  const isUnmarked = columns.every((column) => column.marks === undefined);
  const remark = isUnmarked && element('p', { className: 'note' }, first.caption);
  return [element('div', { className: 'pictures' }, ...pictures, remark), table];
}

export function buffersView({ outputs, inputs }: Detail): HTMLElement[] {
  const given = element('details', {}, element('summary', {}, 'The inputs of this run'));
  const tables = (): HTMLElement[] =>
    inputs.map((buffer) => tableOf(`${buffer.name} before`, scalarsOf(buffer), buffer.columns)[0]);
  given.addEventListener('toggle', () => given.append(...tables()), { once: true });
  return [...outputs.flatMap(outputView), ...(inputs.length > 0 ? [given] : [])];
}
