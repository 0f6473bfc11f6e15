/**
 * Prints a `BulkPlan`'s loads. Each stage of a ring has a `full` mbarrier, on which its copies complete, and an `empty` one, at
 * which each consumer warp arrives. Both sides count their way round the ring, and the parity that they wait for flips at its end.
 */
import { remembered } from '../../../src/ir/cached.js';
import { invocationsOf } from '../../../src/ir/kernel.js';
import { tileLength, warpSize } from '../../../src/ir/operations/tiles.js';
import type { Statement, TileLoad } from '../../../src/ir/statement.js';
import { range } from '../../../src/types/inspect.js';
import { type Operand, unless } from '../code.js';
import { waitBeforeRoles, waitInProducer } from '../early.js';
import { builtins } from '../grid.js';
import type { Printer } from '../printer.js';
import { warpgroupSize } from '../target.js';
import { inRegister, nth, type Value } from '../values.js';
import { BulkLoads } from './loads.js';
import type { BulkPlan, Ring } from './plan.js';
import type { Life } from './schedule.js';
import { BulkStores } from './stores.js';

/** A ring's barriers, and the registers that say where this thread is in it. */
interface Cursor {
  readonly ring: Ring;
  /** The address of its first stage's `full` barrier. Each is followed by the stage's `empty` one. */
  readonly barriers: Operand;
  readonly stage: Operand;
  readonly parity: Operand;
}

/** One stage, taken for one step. */
interface Slot {
  readonly stage: Operand;
  readonly parity: Operand;
  readonly full: Operand;
}

type Actions = Map<Statement, (() => void)[]>;

const [empty, pair] = [8, 16];

const on = (actions: Actions, statement: Statement, action: () => void): void =>
  void remembered(actions, statement, () => []).push(action);

export class Rings {
  /** What a consumer does before a statement, after it, and once a product is issued but before it is waited for. */
  readonly actions: Record<'before' | 'after' | 'issued', Actions> = {
    before: new Map(),
    after: new Map(),
    issued: new Map(),
  };
  readonly stores: BulkStores;
  private readonly cursors: Cursor[] = [];
  private readonly steps = new Map<TileLoad, { readonly cursor: Cursor; readonly lives: readonly Life[] }>();
  private readonly slots = new Map<readonly Life[], Slot>();
  private readonly loads: BulkLoads;
  private isProducer = false;

  constructor(
    private readonly printer: Printer,
    readonly plan: BulkPlan,
  ) {
    const { code } = printer;
    this.loads = new BulkLoads(printer, this);
    this.stores = new BulkStores(printer, this);
    let offset = plan.staging * this.warps;
    for (const ring of plan.rings) {
      const barriers = this.reserved(offset);
      const cursor = { ring, barriers, stage: code.register('b32'), parity: code.register('b32') };
      offset += pair * ring.stages;
      this.cursors.push(cursor);
      for (const lives of ring.steps) {
        for (const { load } of lives) this.steps.set(load, { cursor, lives });
        this.consume(ring, lives);
      }
    }
    for (const { first, last } of plan.turns) {
      on(this.actions.before, first, () => code.emit('bar.sync', this.turnOf(0), `${2 * warpgroupSize}`));
      on(this.actions.issued, last, () => code.emit('bar.arrive', this.turnOf(1), `${2 * warpgroupSize}`));
    }
    if (plan.deferred === undefined) return;
    on(this.actions.after, plan.deferred.product, () => this.stores.step());
    on(this.actions.after, plan.deferred.steps, () => this.stores.flush());
  }

  private get warps(): number {
    return invocationsOf(this.printer.kernel) / warpSize;
  }

  get warp(): Operand {
    return nth(builtins.subgroupId(this.printer), 0);
  }

  /** The address of a byte of the memory for staging and for barriers. */
  reserved(offset: number): Operand {
    const { code, integers, storage } = this.printer;
    const { base, offset: start } = storage.reserved;
    return code.atEntry(() => integers.add(inRegister(code, 'u32', base), `${start + offset}`));
  }

  /** The generic address of a tensor map. */
  mapAt(position: number): Operand {
    const { code, signature } = this.printer;
    const { name } = nth(signature.maps, position);
    return code.atEntry(() => code.pure('b64', 'cvta.param.u64', code.pure('b64', 'mov.u64', name)));
  }

  /** Holds in one lane, always the same. ptxas knows that, and then needs no loop over the lanes for a bulk copy. */
  elected(): Operand {
    const { code } = this.printer;
    const leader = code.register('pred');
    code.emit('elect.sync', `_|${leader}`, '0xffffffff');
    return leader;
  }

  /** The named barrier at which this warpgroup, or the next, waits for its turn. */
  private turnOf(further: 0 | 1): Operand {
    const { code, integers } = this.printer;
    const own = integers.add(integers.divide(this.warp, 4), '1');
    if (further === 0) return own;
    return code.pure('b32', 'selp.u32', '1', integers.add(own, '1'), this.isLastWarpgroup());
  }

  private isLastWarpgroup(): Operand {
    return this.printer.code.pure('pred', 'setp.ge.u32', this.warp, `${this.warps - 4}`);
  }

  private wait(barrier: Operand, parity: Operand): void {
    const { code } = this.printer;
    const [again, done] = [code.label('wait'), code.register('pred')];
    code.mark(again);
    code.emit('mbarrier.try_wait.parity.shared::cta.b64', done, `[${barrier}]`, parity);
    code.when(unless(done), 'bra', again);
  }

  /** Takes the ring's next stage. */
  private advance({ ring, barriers, stage, parity }: Cursor): Slot {
    const { code, integers } = this.printer;
    const [here, phase] = [code.fresh('b32', 'mov.u32', stage), code.fresh('b32', 'mov.u32', parity)];
    const wraps = code.pure('pred', 'setp.eq.u32', here, `${ring.stages - 1}`);
    code.emit('selp.u32', stage, '0', integers.add(here, '1'), wraps);
    code.emit('selp.u32', parity, code.pure('b32', 'xor.b32', phase, '1'), phase, wraps);
    return { stage: here, parity: phase, full: integers.add(barriers, integers.scale(here, pair)) };
  }

  /** One lane of the warp arrives, or in a cluster one for each workgroup. */
  private release({ isShared }: Ring, full: Operand, guard?: Operand): void {
    const { code, integers } = this.printer;
    const [lane, barrier] = [this.printer.special('laneid'), integers.add(full, `${empty}`)];
    const tells = code.pure('pred', 'setp.lt.u32', lane, `${isShared ? this.plan.cluster : 1}`);
    const arrives = guard === undefined ? tells : code.pure('pred', 'and.pred', tells, guard);
    if (!isShared) return code.when(arrives, 'mbarrier.arrive.shared::cta.b64', '_', `[${barrier}]`);
    const peer = code.pure('b32', 'min.u32', lane, `${this.plan.cluster - 1}`);
    const remote = code.pure('b32', 'mapa.shared::cluster.u32', barrier, peer);
    code.when(arrives, 'mbarrier.arrive.shared::cluster.b64', '_', `[${remote}]`);
  }

  private consume(ring: Ring, lives: readonly Life[]): void {
    const { code } = this.printer;
    const [{ before, after }, { load, first, last, lag, drains }] = [this.actions, nth(lives, 0)];
    const slot = (): Slot => this.slots.get(lives) as Slot;
    const drain = (): void => code.emit('wgmma.wait_group.sync.aligned', '0');
    on(first === load ? after : before, first, () => this.wait(slot().full, slot().parity));
    // ptxas would move the wait for a product above the arithmetic that it should hide. It does not pass another poll.
    if (last.kind === 'tileWait' && this.plan.idle.size > 0)
      on(before, last, () => this.wait(slot().full, slot().parity));
    if (drains) on(after, last, drain);
    if (lag === undefined) return on(after, last, () => this.release(ring, slot().full));
    // The last step's stage, or zero before the first.
    const held = code.register('b32');
    const handBack = (): void => {
      const full = code.fresh('b32', 'mov.u32', held);
      this.release(ring, full, code.pure('pred', 'setp.ne.u32', full, '0'));
    };
    on(before, lag.loop, () => code.emit('mov.u32', held, '0'));
    on(after, lag.until, handBack);
    on(after, last, () => code.emit('mov.u32', held, slot().full));
    on(after, lag.loop, () => (drain(), handBack()));
  }

  /** The producer waits until the stage has been handed back. On the first lap that is the phase before the barrier's first. */
  private acquire(cursor: Cursor): Slot {
    const { code, integers } = this.printer;
    const slot = this.advance(cursor);
    this.wait(integers.add(slot.full, `${empty}`), code.pure('b32', 'xor.b32', slot.parity, '1'));
    return slot;
  }

  load(load: TileLoad): Value {
    const { integers } = this.printer;
    const { cursor, lives } = this.steps.get(load) as { cursor: Cursor; lives: readonly Life[] };
    if (nth(lives, 0).load === load) {
      const slot = this.isProducer ? this.acquire(cursor) : this.advance(cursor);
      this.slots.set(lives, slot);
      if (this.isProducer)
        this.loads.announce(
          lives.map((life) => life.load),
          slot.full,
        );
    }
    const slot = this.slots.get(lives) as Slot;
    if (this.isProducer) this.loads.copy(load, slot.stage, slot.full);
    return [integers.scale(slot.stage, tileLength(load))];
  }

  perform(when: keyof Rings['actions'], statement: Statement): void {
    if (!this.isProducer) for (const action of this.actions[when].get(statement) ?? []) action();
    else if (when === 'before' && statement.kind === 'for') this.loads.prepare(statement);
  }

  private initialise(): void {
    const { printer, plan } = this;
    const { code, integers } = printer;
    code.skipping(code.pure('pred', 'setp.ne.u32', printer.localIndex(), `${this.warps * warpSize}`), 'ready', () => {
      for (const position of plan.maps.keys()) code.emit('prefetch.tensormap', `[${this.mapAt(position)}]`);
      for (const { ring, barriers } of this.cursors)
        for (const stage of range(ring.stages))
          [1, this.warps * (ring.isShared ? plan.cluster : 1)].forEach((count, side) =>
            code.emit(
              'mbarrier.init.shared::cta.b64',
              `[${integers.add(barriers, `${pair * stage + empty * side}`)}]`,
              `${count}`,
            ),
          );
      code.emit('fence.mbarrier_init.release.cluster');
    });
    for (const { stage, parity } of this.cursors)
      for (const register of [stage, parity]) code.emit('mov.u32', register, '0');
    if (plan.cluster === 1) return code.emit('bar.sync', '0');
    code.emit('barrier.cluster.arrive.relaxed');
    code.emit('barrier.cluster.wait');
  }

  private produce(): void {
    const { printer, plan } = this;
    const { code, flow } = printer;
    if (plan.registers !== undefined) code.emit('setmaxnreg.dec.sync.aligned.u32', `${plan.registers.producer}`);
    code.when(code.pure('pred', 'setp.ne.u32', this.warp, `${this.warps}`), 'ret');
    code.when(unless(this.elected()), 'ret');
    waitInProducer(printer);
    [this.isProducer, flow.tracking] = [true, false];
    flow.catching('return', () => printer.statements(plan.producer));
    // The cluster's other workgroups arrive at this one's barriers, so it may not end before they have.
    for (const cursor of this.cursors)
      if (cursor.ring.isShared) range(cursor.ring.stages).forEach(() => this.acquire(cursor));
  }

  /** Prints the whole entry point: the consumers' program, and then the producer's. */
  specialise(consume: () => void): void {
    const { code } = this.printer;
    const { registers, turns, staging } = this.plan;
    const producer = code.label('producer');
    this.initialise();
    waitBeforeRoles(this.printer);
    code.when(code.pure('pred', 'setp.ge.u32', this.warp, `${this.warps}`), 'bra', producer);
    code.scoped(() => {
      if (registers !== undefined) code.emit('setmaxnreg.inc.sync.aligned.u32', `${registers.consumer}`);
      if (turns.length > 0) code.when(this.isLastWarpgroup(), 'bar.arrive', '1', `${2 * warpgroupSize}`);
      consume();
      this.stores.flush();
      // Shared memory must outlast the stores that read it.
      if (staging > 0) code.emit('cp.async.bulk.wait_group.read', '0');
      code.emit('ret');
    });
    code.mark(producer);
    this.produce();
  }
}
