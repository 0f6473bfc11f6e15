/** Draws the output of `npm run bench -- --json`, given on stdin, as SVG: a bar for each main row on a GPU. */
import { readFileSync } from 'node:fs';

interface Row {
  readonly case: string;
  readonly backend: string;
  readonly device: string;
  readonly baseline: string;
  readonly ratio: number | null;
}

const colours: Readonly<Record<string, string>> = { cuda: '#1f6f50', webgpu: '#e0a030' };
const [width, left, top, pitch, unit] = [760, 300, 56, 32, 210];
/** A longer bar is cut off, and its figure tells the rest. */
const longest = 2;

const rows = (JSON.parse(readFileSync(0, 'utf8')) as Row[]).filter(
  (row) => row.backend in colours && !row.case.includes('/') && row.ratio !== null,
);
const names = [...new Set(rows.map((row) => row.case))];
const height = top + names.length * pitch + 8;

const text = (x: number, y: number, content: string, more = ''): string =>
  `<text x="${x}" y="${y}"${more}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;
const bar = (x: number, y: number, length: number, backend: string): string =>
  `<rect x="${x}" y="${y}" width="${length}" height="12" fill="${colours[backend]}"/>`;

function group(name: string, position: number): string[] {
  const [own, y] = [rows.filter((row) => row.case === name), top + position * pitch];
  const bars = own.flatMap(({ backend, ratio }) => {
    const [at, length] = [
      y + 13 * Object.keys(colours).indexOf(backend),
      Math.round(unit * Math.min(longest, ratio ?? 0)),
    ];
    return [bar(left, at, length, backend), text(left + length + 5, at + 10, (ratio ?? 0).toFixed(2))];
  });
  return [
    text(8, y + 17, name, ' font-weight="bold"'),
    text(left - 8, y + 17, own[0]?.baseline ?? '', ' text-anchor="end"'),
    ...bars,
  ];
}

console.log(
  [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12" fill="#222">`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    text(8, 20, `Speed as a share of the baseline's, on ${rows.at(-1)?.device ?? 'no GPU'}`, ' font-size="15"'),
    ...Object.keys(colours).flatMap((backend, i) => [
      bar(left + 90 * i, 32, 12, backend),
      text(left + 90 * i + 17, 42, backend),
    ]),
    `<path d="M${left + unit} ${top - 8}V${height - 8}" stroke="#bbb"/>`,
    text(left + unit, top - 14, 'baseline', ' text-anchor="middle"'),
    ...names.flatMap(group),
    '</svg>',
  ].join('\n'),
);
