/**
 * Tile products. On sm_90a, each four warps run `wgmma` straight on the swizzled tiles, through descriptors. Elsewhere
 * each warp loads 16 by 16 blocks with `ldmatrix` and runs `mma.sync`. Both hold sums as src/ir/operations/tiles.ts lays them out.
 */
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { invocationsOf, type Kernel } from '../../../src/ir/kernel.js';
import { cached } from '../../../src/ir/cached.js';
import { walkKernel } from '../../../src/ir/traversal/walk.js';
import type { Id, Place, TileProduct, TileWait } from '../../../src/ir/statement.js';
import { bandRows, panelWidth, type Side, storedSides, warpSize } from '../../../src/ir/operations/tiles.js';
import { range } from '../../../src/types/inspect.js';
import type { ArrayType, Half } from '../../../src/types/type.js';
import { braces, type Operand } from '../code.js';
import { laneBits, loadBlocks, multiplyBlocks } from './fragments.js';
import { readWithoutWaiting } from './in-place.js';
import { builtins } from '../grid.js';
import { roundedDown } from '../memory/indices.js';
import { addressOf, arrayAt } from '../memory/pointers.js';
import type { Printer } from '../printer.js';
import { hasWarpgroups, mostColumns, warpgroupSize } from '../target.js';
import { allocate, assign, inRegister, joinPairs, nth, snapshot, type Value, zeros } from '../values.js';

const [step, half] = [16, 2];

export const factorType = (kernel: Kernel, { right }: TileProduct): Half =>
  (symbolsOf(kernel).types.get(right.root) as ArrayType).element as Half;

/** A factor in shared memory, as it is stored. */
interface Stored {
  /** The address of its first byte. */
  readonly start: Operand;
  readonly rows: number;
  readonly width: number;
  /** Its stored rows run along the depth, so the hardware must transpose it. */
  readonly depthIsRows: boolean;
}

function storedOf(printer: Printer, product: TileProduct, side: Side): Stored {
  const { code, integers } = printer;
  const { rows, columns } = storedSides(product, side);
  const { elements, index } = arrayAt(printer, product[side] as Place, 'read');
  const last = Number(elements.length) - rows * columns;
  const inside =
    index.max <= last
      ? index
      : { operand: code.pure('b32', 'min.u32', index.operand, `${last}`), max: last, multiple: 1 };
  const { base, offset } = addressOf(printer, elements, roundedDown(integers, inside, 8));
  return {
    start: integers.add(inRegister(code, 'u32', base), `${offset}`),
    rows,
    width: panelWidth(columns),
    depthIsRows: (side === 'left') === product.transposed[side],
  };
}

/** The bytes to an element before swizzling, and its column within its panel. One of the coordinates may be a register. */
function locate(
  { code, integers }: Printer,
  { rows, width, depthIsRows }: Stored,
  depth: number,
  across: Operand,
): { line: Operand; within: Operand } {
  const [row, column] = depthIsRows ? [`${depth}`, across] : [across, `${depth}`];
  const known = integers.constant(column);
  const panel = known === undefined ? integers.divide(column, width) : `${Math.floor(known / width)}`;
  return {
    line: integers.scale(integers.add(integers.scale(panel, rows), row), half * width),
    within: known === undefined ? code.pure('b32', 'and.b32', column, `${width - 1}`) : `${known % width}`,
  };
}

/** The four registers of a held left factor, for one band and one step of the depth. */
function heldBlock({ code }: Printer, held: Value, { shape }: TileProduct, band: number, depth: number): Value {
  const first = (band * shape.depth + depth) / 2;
  return joinPairs(code, held.slice(first, first + 8));
}

const heldFactorsOf = cached((kernel: Kernel): Set<unknown> => {
  const factors = new Set<unknown>();
  walkKernel(kernel, (statement) => statement.kind === 'tileProduct' && factors.add(statement.left));
  return factors;
});

/**
 * Packs a held factor's halves where it is made. ptxas converts them where they are packed, and at their product the f32 that
 * they came from would have to outlive any product in between.
 */
export function packIfFactor({ code, kernel }: Printer, id: Id, value: Value): Value {
  if (heldFactorsOf(kernel).has(id)) joinPairs(code, value);
  return value;
}

const warpOf = (printer: Printer): Operand => nth(builtins.subgroupId(printer), 0);

function descriptor(printer: Printer, stored: Stored, depth: number, across: Operand): Operand {
  const { code, integers } = printer;
  const { start, rows, width, depthIsRows } = stored;
  const { line, within } = locate(printer, stored, depth, across);
  // Addresses and strides are given in units of 16 bytes. The hardware does the swizzling.
  const { base = '0', offset } = integers.split(integers.add(start, integers.add(line, integers.scale(within, half))));
  const units = code.pure('b32', 'bfe.u32', inRegister(code, 'u32', base), '4', '14');
  const [toNextPanel, toNextEight] = [depthIsRows ? (half * width * rows) / 16 : 1, (8 * half * width) / 16];
  const swizzle = 7 - Math.log2(width);
  const words = [integers.add(units, `${offset / 16 + (toNextPanel << 16)}`), `${toNextEight | (swizzle << 30)}`];
  return code.pure('b64', 'mov.b64', braces(words.map((word) => inRegister(code, 'u32', word))));
}

function byWarpgroups(product: TileProduct, printer: Printer): Value {
  const { code, integers, kernel } = printer;
  const { shape, left, addend, type, overlap } = product;
  const round = (invocationsOf(kernel) / warpSize) * bandRows;
  const stored = typeof left === 'number' ? undefined : storedOf(printer, product, 'left');
  const right = storedOf(printer, product, 'right');
  const firstRow = integers.scale(integers.divide(warpOf(printer), warpgroupSize / warpSize), 4 * bandRows);
  const factor = factorType(kernel, product);
  const inPlace = printer.inPlace.has(product.id);
  const sums = inPlace ? printer.value(addend as number) : allocate(code, type);
  if (addend !== undefined && !inPlace) assign(code, type, sums, printer.value(addend));
  // Every operand is ready before the fence: a register written after it would stall the tensor cores.
  const instructions = range(shape.depth / step).flatMap((pass) =>
    range(shape.rows / round).flatMap((band) =>
      range(Math.ceil(shape.columns / mostColumns)).map((piece): [string, ...Operand[]] => {
        const [depth, column] = [step * pass, mostColumns * piece];
        const [columns, first] = [Math.min(mostColumns, shape.columns - column), (band * shape.columns + column) / 2];
        return [
          `wgmma.mma_async.sync.aligned.m64n${columns}k16.f32.${factor}.${factor}`,
          braces(sums.slice(first, first + columns / 2)),
          stored === undefined
            ? braces(heldBlock(printer, printer.value(left as number), product, band, depth))
            : descriptor(printer, stored, depth, integers.add(firstRow, `${band * round}`)),
          descriptor(printer, right, depth, `${column}`),
          addend === undefined && pass === 0 ? '0' : '1',
          '1',
          '1',
          ...[stored, right].flatMap((each) => (each === undefined ? [] : [each.depthIsRows ? '1' : '0'])),
        ];
      }),
    ),
  );
  code.emit('wgmma.fence.sync.aligned');
  for (const instruction of instructions) code.emit(...instruction);
  code.emit('wgmma.commit_group.sync.aligned');
  printer.rings?.perform('issued', product);
  // A copy of registers that are in flight is undefined, so sums that will be copied do not overlap.
  const staysInFlight = overlap === true && (inPlace || !readWithoutWaiting(kernel).has(product.id));
  code.emit('wgmma.wait_group.sync.aligned', staysInFlight ? '1' : '0');
  return sums;
}

/** A 16 by 16 block, in the order in which `mma.sync` takes a left factor, or two right ones. */
function loadBlock(printer: Printer, stored: Stored, isTransposed: boolean, depth: number, across: Operand): Value {
  const { code, integers } = printer;
  const { start, width, depthIsRows } = stored;
  const { line, within } = locate(printer, stored, depth, across);
  const halfBy = (bit: number): Operand => laneBits(printer, bit, 1, 8).operand;
  const [row, column] = isTransposed ? [halfBy(4), halfBy(3)] : [halfBy(3), halfBy(4)];
  const turn = laneBits(printer, Math.log2(64 / width), Math.log2(width / 8), 8).operand;
  const swizzled = code.pure('b32', 'xor.b32', integers.add(within, column), turn);
  const own = integers.add(integers.scale(integers.add(row, laneBits(printer, 0, 3).operand), width), swizzled);
  const { base = '0', offset } = integers.split(integers.add(integers.add(start, integers.scale(own, half)), line));
  return loadBlocks(printer, { space: 'shared', base, offset, align: 16 }, 4, depthIsRows);
}

function byWarps(product: TileProduct, printer: Printer): Value {
  const { code, integers, kernel } = printer;
  const { shape, left, addend, type, transposed } = product;
  const round = (invocationsOf(kernel) / warpSize) * bandRows;
  const stored = typeof left === 'number' ? undefined : storedOf(printer, product, 'left');
  const right = storedOf(printer, product, 'right');
  const sums = (addend === undefined ? zeros(code, type) : printer.value(addend)).map((sum) =>
    inRegister(code, 'f32', sum),
  );
  const firstRow = integers.scale(warpOf(printer), bandRows);
  for (let depth = 0; depth < shape.depth; depth += step) {
    const bands = range(shape.rows / round).map((band) =>
      stored === undefined
        ? heldBlock(printer, printer.value(left as number), product, band, depth)
        : loadBlock(printer, stored, transposed.left, depth, integers.add(firstRow, `${band * round}`)),
    );
    for (let column = 0; column < shape.columns; column += step) {
      const block = loadBlock(printer, right, transposed.right, depth, `${column}`);
      for (const [band, factor] of bands.entries())
        for (const side of [0, 1]) {
          const first = (band * shape.columns + column) / 2 + 4 * side;
          const [columns, before] = [block.slice(2 * side, 2 * side + 2), sums.slice(first, first + 4)];
          const added = multiplyBlocks(printer, 'f32', factor, columns, before, factorType(kernel, product));
          sums.splice(first, 4, ...added);
        }
    }
  }
  return sums;
}

export const printTileProduct = (product: TileProduct, printer: Printer): Value =>
  (hasWarpgroups(printer.target, printer.kernel) ? byWarpgroups : byWarps)(product, printer);

export function printTileWait(wait: TileWait, printer: Printer): Value {
  const { sums, type } = wait;
  if (hasWarpgroups(printer.target, printer.kernel) && printer.rings?.plan.idle.has(wait) !== true)
    printer.code.emit('wgmma.wait_group.sync.aligned', '0');
  return printer.inPlace.has(sums) ? snapshot(printer.code, type, printer.value(sums)) : printer.value(sums);
}
