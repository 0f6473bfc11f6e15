/** The rules that pick a linear layer's tiling from its shape. */
import { blockSize } from '../../formats/index.js';
import { type Abilities, f16, tileMethod } from '../../index.js';
import { chunksOf, STREAMED_PIECE } from './kernels/streamed.js';
import { rowsShortlist } from './rows-shortlist.js';
import { linearFault, type LinearTiling, linearTilings, type ProductShape } from './tiling.js';

/** The greatest split that leaves no more workgroups than `room`, and at least 512 columns to each. */
const splitOf = (k: number, workgroups: number, room: number, splits = [8, 4, 2]): number =>
  splits.find((parts) => parts * workgroups <= room && parts * 512 <= k) ?? 1;

type Sketch<Field extends keyof LinearTiling> = Pick<LinearTiling, 'rows' | 'tokens' | Field> & {
  /** How many of its workgroups a multiprocessor holds. */
  readonly resident: number;
};

/** The weights that a staged workgroup takes in the time of the dispatch that adds a split's parts. */
const SECOND_DISPATCH = 47000;

/** A multiprocessor has 48 KiB of workgroup memory under Vulkan, and so holds one or two of these workgroups. */
function staged({ m, k, n }: ProductShape, { multiprocessors = 132 }: Abilities): LinearTiling[] {
  const tiled = ({ rows, tokens, slices, resident }: Sketch<'slices'>): LinearTiling => ({
    ...{ method: 'staged', invocations: rows * slices, rows, tokens, piece: 64, slices, atOnce: 1, prefetch: true },
    split: splitOf(k, Math.ceil(m / rows) * Math.ceil(n / tokens), resident * multiprocessors),
  });
  // The last two fit 32 KiB and 16 KiB.
  const wide = [
    tiled({ rows: 128, tokens: 128, slices: 2, resident: 1 }),
    tiled({ rows: 64, tokens: 64, slices: 2, resident: 2 }),
    tiled({ rows: 32, tokens: 32, slices: 2, resident: 4 }),
  ];
  if (n > 32) return wide.slice(n > 64 ? 0 : 1);
  if (n > 16) {
    // Under 128 rows there is room for four invocations to a row, and for two stages, which make a weight 8% cheaper.
    const sized = [128, 112, 96, 80].map((rows) => ({
      ...tiled({ rows, tokens: 32, slices: rows < 128 ? 4 : 2, resident: 1 }),
      split: splitOf(k, Math.ceil(m / rows), multiprocessors, [8, 4, 3, 2]),
    }));
    function costOf({ rows, slices, split }: LinearTiling): number {
      const waves = Math.ceil((Math.ceil(m / rows) * split) / multiprocessors);
      const weights = waves * rows * 256 * Math.ceil(k / 256 / split);
      return weights * (slices === 4 ? 1 : 1.08) + (split > 1 ? SECOND_DISPATCH : 0);
    }
    return [...sized.sort((a, b) => costOf(a) - costOf(b)), ...wide.slice(2)];
  }
  // Fewer rows than 128 spread one wave over more multiprocessors.
  const [rows, tokens] = [16 * Math.ceil(m / 16 / multiprocessors), 16];
  const oneWave = n > 8 && rows > 64 && rows < 128 ? [tiled({ rows, tokens, slices: 4, resident: 1 })] : [];
  const sixteen = [
    ...oneWave,
    tiled({ rows: 128, tokens, slices: 4, resident: 1 }),
    tiled({ rows: 64, tokens, slices: 4, resident: 1 }),
    tiled({ rows: 64, tokens, slices: 2, resident: 2 }),
  ];
  if (n > 8) return sixteen;
  // Where the rows are too few to fill the device, sharing k within a workgroup saves the second dispatch.
  const eight = m <= 32 * multiprocessors ? { rows: 32, slices: 8, resident: 1 } : { rows: 64, slices: 4, resident: 2 };
  return [tiled({ ...eight, tokens: 8 }), ...sixteen];
}

function tiles(shape: ProductShape, abilities: Abilities): LinearTiling[] {
  const { m, k, n, weights } = shape;
  const { asyncCopy, tileInvocations, multiprocessors = 132 } = abilities;
  const count = (rows: number, tokens: number): number => Math.ceil(m / rows) * Math.ceil(n / tokens);
  const tiled = ({
    rows,
    tokens,
    piece,
    resident,
    invocations = 2 * rows,
  }: Sketch<'piece'> & { invocations?: number }): LinearTiling => {
    const split = splitOf(k, count(rows, tokens), resident * multiprocessors);
    return {
      ...{ method: 'tiles', invocations, rows, tokens, piece, slices: piece >= 64 ? 4 : asyncCopy ? 2 : 1 },
      ...{ split, atOnce: 1, prefetch: !asyncCopy || tokens <= 32 },
    };
  };
  const tokens = [16, 32, 64].find((each) => each >= n) ?? 128;
  const small = [
    tiled({ rows: 64, tokens: Math.min(tokens, 64), piece: 32, resident: 4 }),
    tiled({ rows: 64, tokens: Math.min(tokens, 32), piece: 16, resident: 4 }),
  ];
  // Only aligned blocks of under five bits a weight fit the registers in pieces of 128.
  const [{ elements, bytes }, isHopper] = [blockSize(weights), tileInvocations === 128];
  const isCompact = isHopper && bytes % 16 === 0 && 8 * bytes < 5 * elements;
  // Streamed steps are twice as long, so they must not add more than a quarter to a row by padding it.
  const isLong = 2 * Math.ceil(k / 512) <= 1.25 * Math.ceil(k / 256);
  const streams = isLong && chunksOf(shape, { rows: 128, tokens, piece: STREAMED_PIECE }, abilities) !== undefined;
  const thin = [tiled({ rows: 64, tokens, piece: 64, resident: 3 }), ...small] as const;
  const tall = {
    ...tiled({ rows: 128, tokens, piece: isCompact || streams ? 128 : 64, resident: 1 }),
    prefetch: false,
  };
  const turns = ({ rows, split }: LinearTiling): number =>
    Math.ceil((count(rows, tokens) * split) / multiprocessors) / split;
  if (tokens === 16) {
    const deep = tiled({ rows: 64, tokens, piece: 128, resident: 2 });
    // Copying the activations takes a dispatch that permutes them, and a split product has two dispatches already.
    if (streams) return tall.split === 1 && 2 * turns(tall) <= turns(deep) ? [tall, deep, ...thin] : [deep, ...thin];
    // It takes a long row to repay pieces of 128 in registers.
    return isCompact && k >= 2048 * deep.split ? [deep, ...thin] : [...thin];
  }
  if (tokens === 32) {
    // Twice the rows share the activations, and take about 1.8 times as long, or 1.4 if they are streamed.
    const isFaster = (streams ? 1.4 : 1.8) * turns(tall) < turns(thin[0]);
    // A product that cannot fill the device is bound by the latency of its loads, and streams have fewer.
    const isTall = isHopper && (isFaster || (streams && count(64, tokens) * thin[0].split <= multiprocessors));
    return isTall ? [{ ...tall, prefetch: isCompact && tall.split > 1 }, ...thin] : [...thin];
  }
  const wide = { rows: 128, tokens, piece: 32, resident: 1 };
  if (!asyncCopy) return [tiled({ ...wide, invocations: 128 }), ...small];
  // A tile of twice the tokens takes about 1.6 times as long.
  const waves = (each: number): number => Math.ceil(count(128, each) / multiprocessors);
  const widest = 1.6 * waves(256) < waves(128) ? [tiled({ ...wide, tokens: 256 })] : [];
  // Beside the sums of 64 tokens, only small blocks leave the registers to be streamed.
  const streaming = streams && tokens === 64 && bytes < 32 ? [tall] : [];
  return [...widest, ...streaming, tiled({ ...wide, piece: 64 }), tiled(wide), ...small];
}

/** Each method's tilings, the best first. */
function byMethod(shape: ProductShape, abilities: Abilities): Record<LinearTiling['method'], LinearTiling[]> {
  const rows = rowsShortlist(shape, abilities).map(
    (tiling) => ({ ...tiling, method: 'rows', tokens: 16, slices: 1, split: 1 }) as const,
  );
  const whole = (method: 'matmul' | 'decoded'): LinearTiling[] => [{ ...(rows[0] as LinearTiling), method }];
  const products = { tiles: tiles(shape, abilities), staged: staged(shape, abilities) };
  return { rows, ...products, matmul: whole('matmul'), decoded: whole('decoded') };
}

export function linearShortlist(shape: ProductShape, abilities: Abilities): LinearTiling[] {
  const [{ n, weights, activations }, { kind }] = [shape, tileMethod(abilities, f16)];
  const { rows, tiles, staged, matmul, decoded } = byMethod(shape, abilities);
  const isTiled = activations === f16 && kind !== 'plain';
  if (n <= (isTiled ? 1 : 8)) return [...rows, ...matmul];
  if (!isTiled || blockSize(weights).elements === 1) return [...matmul, ...rows];
  if (kind === 'products') return [...tiles, ...decoded, ...matmul];
  // Subgroup matrices take decoded weights only through workgroup memory, so there many tokens repay decoding them once.
  return n > 128 ? [...decoded, ...staged, ...matmul] : [...staged, ...decoded, ...matmul];
}

/** What a tiling leaves out comes from a tiling of the method that it names, since another method's would not suit. */
export function withinMethod(
  shape: ProductShape,
  abilities: Abilities,
  given: Partial<LinearTiling> | undefined,
): Partial<LinearTiling> | undefined {
  if (given?.method === undefined || !linearTilings.method.includes(given.method)) return given;
  const set = Object.fromEntries(Object.entries(given as object).filter(([, value]) => value !== undefined));
  const merged = byMethod(shape, abilities)[given.method].map((tiling) => ({ ...tiling, ...set }));
  return merged.find((tiling) => linearFault(shape, tiling, abilities) === undefined) ?? merged[0];
}
