/**
 * The producer's bulk copies. The copy engine zeroes a row past a matrix's edge about four times more slowly than it copies one.
 * So a tile that hangs over the last row is brought as a shorter box, and the rest is copied from an array of zeros, once for
 * each stage if a loop keeps to those rows. The producer's own speed limits narrow tiles, so it decides this before the loop.
 */
import { tileLength } from '../../../src/ir/operations/tiles.js';
import type { Statement, TileLoad } from '../../../src/ir/statement.js';
import { blocksOf, holds } from '../../../src/ir/traversal/walk.js';
import { isTileLoad, stagesOf } from '../../../src/passes/lower/pipeline/steps.js';
import { range } from '../../../src/types/inspect.js';
import { braces, type Operand, unless } from '../code.js';
import { pointerTo } from '../memory/pointers.js';
import type { Printer } from '../printer.js';
import { inRegister, nth } from '../values.js';
import type { Transfer } from './plan.js';
import type { Rings } from './rings.js';
import { halfSize } from './tensor-map.js';

/** The rows of a tile that this workgroup loads. */
interface Share {
  readonly rows: number;
  /** The first of them, in the tile and in the matrix. */
  readonly first: Operand;
  readonly row: Operand;
  /** The address of the tensor map. */
  readonly map: Operand;
  /** Whether there are rows to copy and rows to zero, and the bytes of each in one panel. */
  readonly edge?: Readonly<Record<'copies' | 'zeroes' | 'copied' | 'zeroed', Operand>>;
}

/** Workgroups read zeros from 16 places this far apart, since the L2 cache serves one line slowly to many. */
const zeros = { apart: 4096, widestPanel: 256 * 64 * halfSize };

export class BulkLoads {
  /** For a load whose rows stay the same in its loop, a register that counts the stages that it has not yet filled. */
  private readonly unfilled = new Map<TileLoad, Operand>();
  /** Whether this step of such a load has zeros to copy. */
  private readonly zeroes = new Map<TileLoad, Operand>();

  constructor(
    private readonly printer: Printer,
    private readonly rings: Rings,
  ) {}

  private transferOf(load: TileLoad): Transfer {
    return this.rings.plan.transfers.get(load) as Transfer;
  }

  /** The first column of each panel. */
  private panelsOf(load: TileLoad): number[] {
    const { columns } = nth(this.rings.plan.maps, this.transferOf(load).map).box;
    return range(load.sides.columns / columns).map((panel) => panel * columns);
  }

  private shareOf(load: TileLoad): Share {
    const [{ printer, rings }, { map, edge, multicast }] = [this, this.transferOf(load)];
    const [{ code, integers }, { cluster, maps }] = [printer, rings.plan];
    const rows = load.sides.rows / (multicast ? cluster : 1);
    const first = multicast ? integers.scale(printer.special('cluster_ctarank'), rows) : '0';
    const row = inRegister(code, 'u32', integers.add(printer.scalar(nth(load.corner, 1)), first));
    if (edge === undefined) return { rows, first, row, map: rings.mapAt(map) };

    const remaining = inRegister(code, 'u32', integers.sub(printer.scalar(nth(load.extents, 1)), row));
    // The shorter box suits a share that starts at a multiple of its rows. ptxas would take a remainder through floats.
    const multiple = integers.scale(code.pure('b32', 'mul.hi.u32', row, `${Math.ceil(2 ** 32 / rows)}`), rows);
    const zeroes = [
      code.pure('pred', 'setp.eq.u32', multiple, row),
      code.pure('pred', 'setp.ge.s32', row, '0'),
      code.pure('pred', 'setp.lt.s32', remaining, `${rows}`),
    ].reduce((all, each) => code.pure('pred', 'and.pred', all, each));
    const inside = code.pure('b32', 'selp.u32', code.pure('b32', 'max.s32', remaining, '0'), `${rows}`, zeroes);
    const bytesOf = (count: Operand): Operand => integers.scale(count, halfSize * nth(maps, map).box.columns);
    const copies = code.pure('pred', 'setp.ne.u32', inside, '0');
    return {
      ...{ rows, first, row },
      map: code.pure('b64', 'selp.b64', rings.mapAt(edge), rings.mapAt(map), zeroes),
      edge: { zeroes, copies, copied: bytesOf(inside), zeroed: bytesOf(integers.sub(`${rows}`, inside)) },
    };
  }

  /** Works out before a loop what the rows of its loads decide, where those do not change in it. */
  prepare(loop: Statement): void {
    const { code, kernel } = this.printer;
    for (const load of blocksOf(loop).flat().filter(isTileLoad)) {
      const setsRows = (each: Statement): boolean =>
        'id' in each && [load.corner[1], load.extents[1]].includes(each.id);
      const refills = (each: Statement): boolean => each !== load && isTileLoad(each) && each.to.root === load.to.root;
      if (holds([loop], setsRows) || this.shareOf(load).edge === undefined) continue;
      // A cluster's other workgroups count on every byte of a multicast.
      if (holds([loop], refills) || this.transferOf(load).multicast) continue;
      this.unfilled.set(load, code.register('b32'));
      code.emit('mov.u32', this.unfilled.get(load) as Operand, `${stagesOf(kernel, load)}`);
    }
  }

  /** Tells the mbarrier `full` how many bytes these loads of one step will bring. */
  announce(loads: readonly TileLoad[], full: Operand): void {
    const { code, integers } = this.printer;
    let bytes = `${loads.reduce((sum, load) => sum + halfSize * tileLength(load), 0)}`;
    let isFirstLap: Operand | undefined;
    for (const load of loads) {
      const unfilled = this.unfilled.get(load);
      if (unfilled === undefined) continue;
      // They are in one ring, so one count does for all.
      if (isFirstLap === undefined) {
        isFirstLap = code.fresh('pred', 'setp.ne.u32', unfilled, '0');
        code.when(isFirstLap, 'sub.s32', unfilled, unfilled, '1');
      }
      const { zeroes, zeroed } = this.shareOf(load).edge as NonNullable<Share['edge']>;
      const spared = code.pure('b32', 'selp.u32', '0', integers.scale(zeroed, this.panelsOf(load).length), isFirstLap);
      this.zeroes.set(load, code.pure('pred', 'and.pred', zeroes, isFirstLap));
      bytes = integers.sub(bytes, spared);
    }
    code.emit('mbarrier.arrive.expect_tx.shared::cta.b64', '_', `[${full}]`, bytes);
  }

  private zeros(): Operand {
    const [{ printer }, { code, storage }] = [this, this.printer];
    const start = storage.spare(15 * zeros.apart + zeros.widestPanel);
    return code.atEntry(() => {
      const hashed = code.pure('b32', 'mul.lo.s32', printer.special('ctaid.x'), `${0x9e3779b1 | 0}`);
      return code.pure('b64', 'mad.wide.u32', code.pure('b32', 'shr.u32', hashed, '28'), `${zeros.apart}`, start);
    });
  }

  /** The copies complete on the mbarrier `full`. */
  copy(load: TileLoad, stage: Operand, full: Operand): void {
    const [{ printer }, { code, integers }, { cluster, maps }] = [this, this.printer, this.rings.plan];
    const [transfer, { rows, first, row, map, edge }] = [this.transferOf(load), this.shareOf(load)];
    const [{ box }, { base, offset }] = [nth(maps, transfer.map), pointerTo(printer, load.to, 'write').address];
    const elements = integers.add(integers.scale(stage, tileLength(load)), integers.scale(first, box.columns));
    const start = integers.add(inRegister(code, 'u32', base), integers.scale(elements, halfSize));
    const [column, , ...batches] = load.corner.map((id) => printer.scalar(id)) as [Operand, Operand];

    function issue(guard: Operand | undefined, kind: string, left: number, skipped: Operand, source: Operand[]): void {
      const opcode = `cp.async.bulk${kind}.shared::cluster.global.mbarrier::complete_tx::bytes`;
      code.when(
        guard,
        transfer.multicast ? `${opcode}.multicast::cluster` : opcode,
        `[${integers.add(integers.add(start, skipped), `${offset + halfSize * left * load.sides.rows}`)}]`,
        ...source,
        `[${full}]`,
        ...(transfer.multicast ? [code.pure('b16', 'mov.b16', `${2 ** cluster - 1}`)] : []),
      );
    }

    for (const left of this.panelsOf(load))
      for (const top of range(rows / box.rows).map((piece) => piece * box.rows)) {
        const corner = [integers.add(column, `${left}`), integers.add(row, `${top}`), ...batches];
        const source = `[${map}, ${braces(corner.map((each) => inRegister(code, 'u32', each)))}]`;
        issue(edge?.copies, `.tensor.${corner.length}d`, left, `${halfSize * top * box.columns}`, [source]);
      }
    if (edge === undefined) return;
    // One branch passes all panels.
    code.skipping(unless(this.zeroes.get(load) ?? edge.zeroes), 'zeroed', () => {
      for (const left of this.panelsOf(load))
        issue(undefined, '', left, edge.copied, [`[${this.zeros()}]`, edge.zeroed]);
    });
  }
}
