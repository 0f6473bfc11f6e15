/**
 * A tile store as bulk copies, which go on in the background. Each warp writes its own 16 rows to its own staging memory, a
 * buffer at a time with `stmatrix`, so it never waits for another warp. In a persistent kernel the epilogue is deferred: the
 * halves wait in registers, and each step of the next tile sends one buffer while its product runs.
 */
import { invocationsOf } from '../../../src/ir/kernel.js';
import { bandRows, warpSize } from '../../../src/ir/operations/tiles.js';
import type { TileStore } from '../../../src/ir/statement.js';
import { range } from '../../../src/types/inspect.js';
import { braces, type Operand, unless } from '../code.js';
import { wholeWarp } from '../control/flow.js';
import { laneBits } from '../matrices/fragments.js';
import type { Printer } from '../printer.js';
import { inRegister, joinPairs, nth } from '../values.js';
import { pairsPerBuffer, stagingBuffer, type Transfer } from './plan.js';
import type { Rings } from './rings.js';
import { halfSize } from './tensor-map.js';

/** A store's corner, and this invocation's halves in pairs. */
interface Output {
  readonly corner: readonly Operand[];
  readonly pairs: readonly Operand[];
}

/** How many buffers a warp fills for a store. */
const turnsOf = ({ pairs }: Output): number => Math.ceil(pairs.length / pairsPerBuffer);

export class BulkStores {
  /** The registers of the deferred store, and one that counts the buffers that it has yet to send. */
  private readonly held: (Output & { readonly unsent: Operand }) | undefined;

  constructor(
    private readonly printer: Printer,
    private readonly rings: Rings,
  ) {
    const [{ code, kernel }, { deferred }] = [printer, rings.plan];
    if (deferred === undefined) return;
    const { sides, corner } = deferred.store;
    const registers = (count: number): Operand[] => range(count).map(() => code.register('b32'));
    const pairs = registers((sides.rows * sides.columns) / invocationsOf(kernel) / 2);
    this.held = { corner: registers(corner.length), pairs, unsent: code.register('b32') };
    code.atEntry(() => code.emit('mov.u32', this.held?.unsent as Operand, '0'));
  }

  store(store: TileStore): void {
    const [{ printer, held }, { code }, { deferred }] = [this, this.printer, this.rings.plan];
    const corner = store.corner.map((id) => printer.scalar(id));
    const output = { corner, pairs: joinPairs(code, printer.value(store.values)) };
    const now = turnsOf(output) - (deferred?.buffers ?? 0);
    for (const turn of range(now)) this.send(store, output, turn);
    if (held === undefined) return;
    for (const part of ['corner', 'pairs'] as const)
      for (const [position, register] of held[part].entries())
        if (part === 'corner' || position >= now * pairsPerBuffer)
          code.emit('mov.b32', register, nth(output[part], position));
    code.emit('mov.u32', held.unsent, `${turnsOf(output) - now}`);
  }

  /** Sends the next buffer of the deferred store, if one is left. */
  step(): void {
    this.sendHeld('eq', (unsent) => this.printer.code.emit('sub.s32', unsent, unsent, '1'));
  }

  /** Sends all that is left of it. */
  flush(): void {
    this.sendHeld('ge', (unsent) => this.printer.code.emit('mov.u32', unsent, '0'));
  }

  private sendHeld(comparison: 'eq' | 'ge', count: (unsent: Operand) => void): void {
    const [{ held }, { code }, { deferred }] = [this, this.printer, this.rings.plan];
    if (held === undefined || deferred === undefined) return;
    const where = (test: string, than: number, print: () => void): void =>
      code.skipping(unless(code.fresh('pred', `setp.${test}.u32`, held.unsent, `${than}`)), 'sent', print);
    where('ne', 0, () => {
      for (const turn of range(turnsOf(held)).slice(-deferred.buffers))
        where(comparison, turnsOf(held) - turn, () => this.send(deferred.store, held, turn));
      count(held.unsent);
    });
  }

  /** Fills one buffer, and starts its copies. */
  private send(store: TileStore, output: Output, turn: number): void {
    const [{ printer, rings }, { code, integers, kernel }, { plan, warp }] = [this, this.printer, this.rings];
    const [{ map }, { rows, columns }] = [plan.transfers.get(store) as Transfer, store.sides];
    const width = nth(plan.maps, map).box.columns;
    const [boxBytes, round] = [bandRows * width * halfSize, (invocationsOf(kernel) / warpSize) * bandRows];
    const [buffers, together] = [plan.staging / stagingBuffer, stagingBuffer / boxBytes];
    const staging = integers.add(rings.reserved(0), integers.scale(warp, plan.staging));
    const [column, row, ...batches] = output.corner as [Operand, Operand];
    const boxes = range((rows / round) * (columns / width)).slice(turn * together, (turn + 1) * together);
    const addressOf = (box: number): Operand => integers.add(staging, `${(box * boxBytes) % plan.staging}`);

    /** Where this lane's row of a 16 by 16 block goes in a swizzled box. */
    const within = (block: number): Operand => {
      const swizzle = laneBits(printer, Math.log2(64 / width), Math.log2(width / 8), 8).operand;
      const column = integers.add(laneBits(printer, 4, 1, 8).operand, `${16 * block}`);
      const swizzled = code.pure('b32', 'xor.b32', column, swizzle);
      return integers.scale(integers.add(laneBits(printer, 0, 4, width).operand, swizzled), halfSize);
    };

    // An earlier store may have been to the same place, so it must be over, and not only have read its buffer.
    if (turn === 0) code.emit('cp.async.bulk.wait_group', '0');
    if (turn >= buffers) code.emit('cp.async.bulk.wait_group.read', `${buffers - 1}`);
    if (turn === 0 || turn >= buffers) code.emit('bar.warp.sync', wholeWarp);
    for (const box of boxes)
      for (const block of range(width / 16)) {
        const first = (box * width) / 4 + 4 * block;
        const address = integers.add(addressOf(box), within(block));
        code.emit(
          'stmatrix.sync.aligned.m8n8.x4.shared.b16',
          `[${address}]`,
          braces(output.pairs.slice(first, first + 4)),
        );
      }
    code.emit('fence.proxy.async.shared::cta');
    code.emit('bar.warp.sync', wholeWarp);
    const leader = rings.elected();
    for (const box of boxes) {
      const [band, left] = [Math.floor((box * width) / columns), (box * width) % columns];
      const top = integers.add(integers.add(row, integers.scale(warp, bandRows)), `${band * round}`);
      const corner = [integers.add(column, `${left}`), top, ...batches].map((each) => inRegister(code, 'u32', each));
      // The copy engine clips a box at the far edges, but faults on one that starts before the matrix.
      const signs = corner.reduce((any, each) => code.pure('b32', 'or.b32', any, each));
      const issues = code.pure('pred', 'and.pred', leader, code.pure('pred', 'setp.ge.s32', signs, '0'));
      const opcode = `cp.async.bulk.tensor.${corner.length}d.global.shared::cta.bulk_group`;
      code.when(issues, opcode, `[${rings.mapAt(map)}, ${braces(corner)}]`, `[${addressOf(box)}]`);
    }
    code.emit('cp.async.bulk.commit_group');
  }
}
