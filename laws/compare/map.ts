/** A small picture of which elements of an output are wrong. Its pattern often names the fault: an edge, a tile, a stride. */

const [mostColumns, mostRows] = [64, 12];

/** Each character stands for a block of elements: `x` if any of them is wrong, else `.`. */
export function drawMap(wrong: Iterable<number>, count: number, columns = 0): string[] {
  const width = columns > 0 ? columns : mostColumns * Math.ceil(count / mostColumns / mostRows);
  const across = Math.ceil(width / mostColumns);
  const down = Math.ceil(count / width / mostRows);
  const rows = Array.from({ length: Math.ceil(count / width / down) }, (_, row) =>
    Array<string>(Math.ceil(Math.min(width, count - row * down * width) / across)).fill('.'),
  );
  for (const index of wrong) {
    const row = rows[Math.floor(index / width / down)];
    if (row !== undefined) row[Math.floor((index % width) / across)] = 'x';
  }
  return rows.map((row) => row.join(''));
}
