/** Outputs as square pictures, a pixel to a scalar, row by row: the reference's values, and where each back end differs. */
import { showPoint } from '../../src/family/space.js';
import { type Detail, Match, type Picture } from '../engine/protocol.js';
import { backendName, element } from './dom.js';

type Colour = readonly number[];

const ramp: readonly Colour[] = [
  [16, 22, 48],
  [44, 82, 160],
  [56, 189, 190],
  [236, 250, 220],
];
const marks: Record<number, Colour> = {
  [Match.same]: [24, 58, 50],
  [Match.close]: [36, 110, 88],
  [Match.different]: [255, 99, 115],
};

function shade(fraction: number): Colour {
  const position = (Number.isFinite(fraction) ? fraction : 0) * (ramp.length - 1);
  const [low = [], high = low] = ramp.slice(Math.floor(position));
  return low.map((channel, i) => channel + ((high[i] ?? 0) - channel) * (position % 1));
}

function figure(length: number, colourAt: (index: number) => Colour, title: string, caption: string): HTMLElement {
  const width = Math.ceil(Math.sqrt(length));
  const image = new ImageData(width, Math.ceil(length / width));
  for (let i = 0; i < length; i++) image.data.set([...colourAt(i), 255], 4 * i);
  const canvas = element('canvas', { width, height: image.height, role: 'img', ariaLabel: `${title}: ${caption}` });
  canvas.getContext('2d')?.putImageData(image, 0, 0);
  return element('figure', {}, canvas, element('figcaption', {}, element('b', {}, title), caption));
}

function row({ buffer, values, matches }: Picture, reference: string): HTMLElement {
  const finite = values.filter(Number.isFinite).sort();
  const [least = 0, greatest = 0] = [finite[0], finite.at(-1)];
  const compared = Object.entries(matches).map(([backend, match]) => {
    const count = (kind: number): number => match.filter((each) => each === kind).length;
    const [different, close] = [count(Match.different), count(Match.close)];
    const caption =
      different > 0
        ? `${different} of ${match.length} differ`
        : close > 0
          ? `${close} differ by rounding`
          : 'identical';
    return figure(match.length, (i) => marks[match[i] ?? 0] ?? [], backendName(backend), caption);
  });
  const shown = figure(
    values.length,
    (i) => shade(((values[i] ?? 0) - least) / (greatest - least)),
    buffer,
    `reference ${reference}`,
  );
  return element('div', { className: 'pictures' }, shown, ...compared);
}

export const picturesView = ({ pictures, reference, notes }: Detail): HTMLElement[] => [
  ...pictures.filter(({ values }) => values.length > 0).map((picture) => row(picture, showPoint(reference))),
  ...notes.map((note) => element('p', { className: 'note' }, note)),
];
