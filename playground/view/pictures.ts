/** A buffer as square pictures, row by row, each with its key: its values, and what the laws said of each run's. */
import { type Column, Mark } from '../engine/protocol.js';
import type { Values } from '../engine/scalars.js';
import { element } from './dom.js';

type Colour = readonly number[];

const mostPixels = 512 * 512;

const ramp: readonly Colour[] = [
  [30, 40, 84],
  [44, 82, 160],
  [56, 189, 190],
  [236, 250, 220],
];
const unwritten: Colour = [120, 120, 120];
const nonFinite: Colour = [230, 110, 255];

export const marks: Readonly<Record<number, { readonly colour: Colour; readonly words: string }>> = {
  [Mark.same]: { colour: [28, 84, 68], words: 'identical' },
  [Mark.expected]: { colour: [28, 84, 68], words: 'as expected' },
  [Mark.unblamed]: { colour: [44, 52, 72], words: 'not found wrong' },
  [Mark.close]: { colour: [79, 214, 160], words: 'within the error bound' },
  [Mark.open]: { colour: [242, 198, 109], words: 'different, perhaps undecided' },
  [Mark.wrong]: { colour: [255, 99, 115], words: 'wrong' },
};

const css = (colour: Colour): string => `rgb(${colour.join()})`;

function shade(fraction: number): Colour {
  const position = (Number.isFinite(fraction) ? fraction : 0) * (ramp.length - 1);
  const [low = [], high = low] = ramp.slice(Math.floor(position));
  return low.map((channel, i) => channel + ((high[i] ?? 0) - channel) * (position % 1));
}

function swatch(background: string): HTMLElement {
  const made = element('i');
  made.style.background = background;
  return made;
}

const entry = (colour: Colour, count: number, words: string): HTMLElement[] =>
  count === 0 ? [] : [element('li', {}, swatch(css(colour)), `${count} ${words}`)];

export interface Pointing {
  readonly length: number;
  /** What to say of the scalar under the pointer. */
  readonly describe: (index: number) => string;
  readonly pick: (index: number) => void;
}

interface Figure {
  readonly title: string;
  readonly caption: string;
  readonly key: readonly HTMLElement[];
  readonly colourAt: (index: number) => Colour;
  /** Of the scalars that share a pixel, the first with the greatest rank is shown. */
  readonly rankAt: (index: number) => number;
}

function figure({ title, caption, key, colourAt, rankAt }: Figure, { length, describe, pick }: Pointing): HTMLElement {
  const perPixel = Math.ceil(length / mostPixels);
  const pixels = Math.ceil(length / perPixel);
  const scalarAt = (pixel: number): number => {
    let shown = pixel * perPixel;
    for (let i = shown + 1; i < Math.min(length, (pixel + 1) * perPixel); i++) if (rankAt(i) > rankAt(shown)) shown = i;
    return shown;
  };
  const width = pixels <= 8 ? pixels : Math.ceil(Math.sqrt(pixels));
  const image = new ImageData(width, Math.ceil(pixels / width));
  for (let pixel = 0; pixel < pixels; pixel++) image.data.set([...colourAt(scalarAt(pixel)), 255], 4 * pixel);
  const canvas = element('canvas', { width, height: image.height, role: 'img', ariaLabel: `${title} ${caption}` });
  canvas.getContext('2d')?.putImageData(image, 0, 0);

  const tip = element('div', { className: 'tip', role: 'tooltip', hidden: true });
  const under = ({ offsetX, offsetY }: MouseEvent): number | undefined => {
    const side = canvas.getBoundingClientRect().width / width;
    const pixel = Math.floor(offsetY / side) * width + Math.min(width - 1, Math.floor(offsetX / side));
    return pixel >= 0 && pixel < pixels ? scalarAt(pixel) : undefined;
  };
  canvas.onpointermove = (event) => {
    const index = under(event);
    tip.hidden = index === undefined;
    tip.textContent = index === undefined ? '' : describe(index);
    tip.style.top = `${event.offsetY + 18}px`;
  };
  canvas.onpointerleave = () => (tip.hidden = true);
  canvas.onclick = (event) => pick(under(event) ?? length - 1);
  const scale = perPixel > 1 ? [element('li', {}, `${perPixel} values to a pixel`)] : [];
  const legend = element('ul', { className: 'key' }, ...key, ...scale);
  return element('figure', {}, canvas, tip, element('figcaption', {}, element('b', {}, title), caption, legend));
}

export function valuesPicture(name: string, column: Column, values: Values, pointing: Pointing): HTMLElement {
  const numberAt = (index: number): number => Number(values.at(index));
  const counts = { unwritten: 0, nonFinite: 0 };
  let least: number | undefined;
  let greatest = 0;
  for (let i = 0; i < pointing.length; i++) {
    const value = values.at(i);
    if (value === undefined) counts.unwritten++;
    else if (!Number.isFinite(Number(value))) counts.nonFinite++;
    else if (least === undefined) least = greatest = i;
    else if (value < numberAt(least)) least = i;
    else if (value > numberAt(greatest)) greatest = i;
  }
  const [low, high] = [numberAt(least ?? 0), numberAt(greatest)];
  const gradient = swatch(`linear-gradient(to right, ${ramp.map(css).join()})`);
  const ends = (least === undefined ? [] : [least, greatest]).map((i) => element('span', {}, values.text(i)));
  const range =
    low === high
      ? element('li', {}, swatch(css(shade(0))), values.text(least ?? 0))
      : element('li', { className: 'ramp' }, gradient, ...ends);
  const rankAt = (i: number): number => Number(!Number.isFinite(numberAt(i)));
  return figure(
    {
      title: name,
      caption: `values on the ${column.title.replace('Evaluator', 'evaluator')}`,
      key: [
        ...(least === undefined ? [] : [range]),
        ...entry(unwritten, counts.unwritten, 'not written'),
        ...entry(nonFinite, counts.nonFinite, 'NaN or infinite'),
      ],
      colourAt: (i) =>
        values.at(i) === undefined ? unwritten : rankAt(i) > 0 ? nonFinite : shade((numberAt(i) - low) / (high - low)),
      rankAt,
    },
    pointing,
  );
}

export function marksPicture({ title, caption }: Column, marked: Uint8Array, pointing: Pointing): HTMLElement {
  const counts = Object.keys(marks).map(() => 0);
  for (const mark of marked) counts[mark] = (counts[mark] ?? 0) + 1;
  const key = Object.values(marks).flatMap(({ colour, words }, mark) => entry(colour, counts[mark] ?? 0, words));
  const rankAt = (index: number): number => marked[index] ?? 0;
  return figure(
    { title, caption, key: key.reverse(), colourAt: (i) => marks[rankAt(i)]?.colour ?? [], rankAt },
    pointing,
  );
}
