/**
 * A tile store as bulk copies, which go on in the background. Each warp writes its own 16 rows to its own staging memory, a
 * buffer at a time with `stmatrix`, so it never waits for another warp.
 */
import { invocationsOf } from '../../../src/ir/kernel.js';
import { bandRows, warpSize } from '../../../src/ir/operations/tiles.js';
import type { TileStore } from '../../../src/ir/statement.js';
import { range } from '../../../src/types/inspect.js';
import { braces, type Operand } from '../code.js';
import { wholeWarp } from '../control/flow.js';
import { laneBits } from '../matrices/fragments.js';
import type { Printer } from '../printer.js';
import { inRegister, joinHalves, nth } from '../values.js';
import { stagingBuffer, type Transfer } from './plan.js';
import type { Rings } from './rings.js';
import { halfSize } from './tensor-map.js';

export function printBulkStore(store: TileStore, printer: Printer, rings: Rings): void {
  const { code, integers, kernel } = printer;
  const { plan, warp } = rings;
  const [{ map }, { rows, columns }] = [plan.transfers.get(store) as Transfer, store.sides];
  const width = nth(plan.maps, map).box.columns;
  const [boxBytes, round] = [bandRows * width * halfSize, (invocationsOf(kernel) / warpSize) * bandRows];
  const [buffers, values] = [plan.staging / stagingBuffer, printer.value(store.values)];
  const staging = integers.add(rings.reserved(0), integers.scale(warp, plan.staging));
  const [column, row, ...batches] = store.corner.map((id) => printer.scalar(id)) as [Operand, Operand];

  /** Where this lane's row of a 16 by 16 block goes in a swizzled box. */
  const within = (block: number): Operand => {
    const turn = laneBits(printer, Math.log2(64 / width), Math.log2(width / 8), 8).operand;
    const swizzled = code.pure(
      'b32',
      'xor.b32',
      integers.add(laneBits(printer, 4, 1, 8).operand, `${16 * block}`),
      turn,
    );
    return integers.scale(integers.add(laneBits(printer, 0, 4, width).operand, swizzled), halfSize);
  };

  const placeOf = (box: number) => ({ band: Math.floor((box * width) / columns), left: (box * width) % columns });

  function write(box: number, address: Operand): void {
    const { band, left } = placeOf(box);
    for (const block of range(width / 16)) {
      const first = (band * columns + left + 16 * block) / 2;
      const pairs = range(4).map((pair) =>
        joinHalves(code, nth(values, first + 2 * pair), nth(values, first + 2 * pair + 1)),
      );
      code.emit('stmatrix.sync.aligned.m8n8.x4.shared.b16', `[${integers.add(address, within(block))}]`, braces(pairs));
    }
  }

  function send(box: number, address: Operand, leader: Operand): void {
    const { band, left } = placeOf(box);
    const top = integers.add(integers.add(row, integers.scale(warp, bandRows)), `${band * round}`);
    const corner = [integers.add(column, `${left}`), top, ...batches].map((each) => inRegister(code, 'u32', each));
    // The copy engine clips a box at the far edges, but faults on one that starts before the matrix.
    const signs = corner.reduce((any, each) => code.pure('b32', 'or.b32', any, each));
    const issues = code.pure('pred', 'and.pred', leader, code.pure('pred', 'setp.ge.s32', signs, '0'));
    const opcode = `cp.async.bulk.tensor.${corner.length}d.global.shared::cta.bulk_group`;
    code.when(issues, opcode, `[${rings.mapAt(map)}, ${braces(corner)}]`, `[${address}]`);
  }

  const [count, together] = [(rows / round) * (columns / width), stagingBuffer / boxBytes];
  for (const turn of range(Math.ceil(count / together))) {
    const boxes = range(count).slice(turn * together, (turn + 1) * together);
    const addressOf = (box: number): Operand => integers.add(staging, `${(box * boxBytes) % plan.staging}`);
    // An earlier store may have been to the same place, so it must be over, and not only have read its buffer.
    if (turn === 0) code.emit('cp.async.bulk.wait_group', '0');
    if (turn >= buffers) code.emit('cp.async.bulk.wait_group.read', `${buffers - 1}`);
    if (turn === 0 || turn >= buffers) code.emit('bar.warp.sync', wholeWarp);
    for (const box of boxes) write(box, addressOf(box));
    code.emit('fence.proxy.async.shared::cta');
    code.emit('bar.warp.sync', wholeWarp);
    const leader = rings.elected();
    for (const box of boxes) send(box, addressOf(box), leader);
    code.emit('cp.async.bulk.commit_group');
  }
}
