/**
 * Software pipelining of tile loads. The loads at the head of a counted loop are started for later steps while this one
 * runs: as async copies into a ring of stages, or into registers. Any other load is done where it stands.
 */
import { Exit, exitsOf } from '../../../ir/analysis/exits.js';
import { purityOf } from '../../../ir/analysis/purity.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { isNamedInFunction, usesOf } from '../../../ir/analysis/uses.js';
import type { Kernel } from '../../../ir/kernel.js';
import { tileLength } from '../../../ir/operations/tiles.js';
import type { For, Id, Statement, TileLoad } from '../../../ir/statement.js';
import { mapOperands } from '../../../ir/traversal/map.js';
import { holds, operandsOf } from '../../../ir/traversal/walk.js';
import { range } from '../../../types/inspect.js';
import { rewrite, type Rewriter } from '../../rewrite.js';
import { someStatement } from '../search.js';
import { withU32 } from '../toolkit.js';
import { clearPastEdges, fillByCopies, fillByRegisters, type Finish } from './fill.js';
import { endsProducts, isTileLoad, outlives, overlaps, stagesOf, tileLoadsOf } from './steps.js';
import { copyWidths, registerWidths } from './widths.js';

export interface TileLoadOptions {
  readonly through: 'copies' | 'registers';
  /** Whether the target's products really go on in the background. */
  readonly backgroundProducts?: boolean;
  /** The workgroup arrays whose loads the target does itself. */
  readonly except?: ReadonlySet<Id>;
}

/** A loop whose steps' tiles are known in advance. */
interface Pipelined {
  readonly loop: For;
  readonly loads: readonly TileLoad[];
  /** The pure statements of the body that the loads' operands come from. */
  readonly operands: readonly Statement[];
  /** The body without the loads. */
  readonly rest: readonly Statement[];
  readonly stages: number;
}

const isBarrier = (statement: Statement | undefined): boolean =>
  statement?.kind === 'barrier' && statement.scope === 'workgroup';

function pipelined(
  kernel: Kernel,
  loop: For,
  isOurs: (statement: Statement) => statement is TileLoad,
): Pipelined | undefined {
  const { body } = loop;
  const [loads, { isPure }, { globals, definitions }] = [body.filter(isOurs), purityOf(kernel), symbolsOf(kernel)];
  const step = definitions.get(loop.step);
  if (loads.length === 0 || step?.kind !== 'constant' || step.value !== 1 || loop.type !== 'u32') return undefined;
  const isQuiet = (each: Statement): boolean =>
    isPure(each) || isTileLoad(each) || (each.kind === 'load' && !globals.has(each.place.root));
  const headLength = [...body.map(isQuiet), false].indexOf(false);
  const isAlone = (load: TileLoad): boolean =>
    !isNamedInFunction(kernel, load.to.root) &&
    !holds(body, (each) => each !== load && isTileLoad(each) && each.to.root === load.to.root);
  if (
    body.findLastIndex(isOurs) >= headLength ||
    !loads.every(isAlone) ||
    body.some((each) => exitsOf(each) !== Exit.next)
  )
    return undefined;

  const needed = new Set(loads.flatMap(operandsOf));
  const operands: Statement[] = [];
  for (const statement of body.slice(0, headLength).reverse()) {
    if (!('id' in statement) || !needed.has(statement.id as Id)) continue;
    if (!isPure(statement)) return undefined;
    operands.unshift(statement);
    for (const id of operandsOf(statement)) needed.add(id);
  }
  // The step's own barrier does for one that the body starts with.
  const rest = body.filter((each, position) => !isOurs(each) && !(position === headLength && isBarrier(each)));
  return { loop, loads, operands, rest, stages: Math.min(...loads.map((load) => stagesOf(kernel, load))) };
}

/** The loads as they are at another step. */
function loadsAt(emit: Rewriter, { loop, loads, operands }: Pipelined, step: Id): TileLoad[] {
  const copies = new Map([[loop.id, step]]);
  const replace = (id: Id): Id => copies.get(id) ?? emit.resolve(id);
  for (const statement of operands)
    copies.set((statement as { readonly id: Id }).id, emit.value(mapOperands(statement, replace) as never));
  return loads.map((load) => mapOperands(load, replace));
}

class Scheduler {
  constructor(
    private readonly emit: Rewriter,
    private readonly widths: ReadonlyMap<Id, number>,
    private readonly copies: boolean,
    private readonly hasBackground: boolean,
  ) {}

  private barrier(): void {
    this.emit.effect({ kind: 'barrier', scope: 'workgroup' });
  }

  /** Past it, no one reads any tile. */
  private drain(): void {
    if (this.hasBackground) this.emit.value({ kind: 'tileWait', type: 'u32', sums: this.emit.u32(0) });
  }

  private stageAt(load: TileLoad, step: Id, stages: number): Id {
    return withU32(this.emit, 'mul', withU32(this.emit, 'rem', step, stages), tileLength(load));
  }

  /** Starts to fill the stages of a step. Async copies start at once, so those stages must be free. */
  private start(loads: readonly TileLoad[], step: Id, stages: number): Finish {
    const { emit, widths, copies } = this;
    const finishes = loads.map((load) => {
      const [stage, width] = [this.stageAt(load, step, stages), widths.get(load.id) as number];
      emit.at = load.at;
      return copies ? void fillByCopies(emit, load, stage, width) : fillByRegisters(emit, load, stage, width);
    });
    return () => {
      clearPastEdges(
        emit,
        finishes.map((finish) => finish?.()),
      );
      if (!copies) return;
      emit.effect({ kind: 'commitCopies' });
      emit.effect({ kind: 'waitCopies', pending: 0 });
    };
  }

  private eachStep({ loop, loads }: Pipelined, stages: number, build: (step: Id) => void): void {
    const { emit } = this;
    emit.declare(loop.id, loop.type);
    const body = emit.block(() => {
      for (const load of loads) emit.substitute(load.id, this.stageAt(load, loop.id, stages));
      build(loop.id);
    });
    emit.push({ ...loop, body });
  }

  inPlace(load: TileLoad): Id {
    const stage = this.emit.u32(0);
    this.drain();
    this.barrier();
    this.start([load], stage, 1)();
    this.barrier();
    return stage;
  }

  /** A multistage pipeline: one barrier a step makes its tiles whole for everyone, and frees the stage that is filled next. */
  private throughRing(pipeline: Pipelined): void {
    const { emit } = this;
    const { loop, rest, stages } = pipeline;
    const isInFlight = this.hasBackground && rest.some((_, position) => outlives(rest, position));
    const holdsStage = isInFlight && stages > 2 && rest.some(endsProducts);
    const ahead = stages - (holdsStage ? 2 : 1);
    const fetch = (from: Id, further: number): void => {
      const [step, left] = [
        withU32(emit, 'add', from, further),
        emit.apply('sub', loop.to, emit.apply('min', from, loop.to)),
      ];
      emit.if(withU32(emit, 'gt', left, further), () => void this.start(loadsAt(emit, pipeline, step), step, stages));
      emit.effect({ kind: 'commitCopies' });
    };
    for (const further of range(ahead)) fetch(loop.from, further);
    this.eachStep(pipeline, stages, (step) => {
      emit.effect({ kind: 'waitCopies', pending: ahead - 1 });
      this.barrier();
      fetch(step, ahead);
      emit.statements(rest);
      if (isInFlight && !holdsStage) this.drain();
    });
  }

  /**
   * Each step loads the next one's tiles, and stores them at its end. The last step loads its own again, since a compiler would
   * move the loads down into a branch round the stores. `late` tiles are loaded for the same step instead, during its first
   * `cut` statements, after which the others are free: so with one stage each, the two kinds take turns.
   */
  private oneAhead(pipeline: Pipelined, stages: number, late: readonly TileLoad[], cut: number): void {
    const { emit } = this;
    const { loop, loads, rest } = pipeline;
    const early = { ...pipeline, loads: loads.filter((load) => !late.includes(load)) };
    const lastUse = Math.max(-1, ...loads.flatMap(({ to }) => usesOf(rest, to.root)));
    emit.if(emit.apply('lt', loop.from, loop.to), () =>
      this.start(loadsAt(emit, early, loop.from), loop.from, stages)(),
    );
    this.eachStep(pipeline, stages, (step) => {
      this.barrier();
      if (late.length > 0) {
        const finish = this.start(loadsAt(emit, { ...pipeline, loads: late }, step), step, stages);
        emit.statements(rest.slice(0, cut));
        this.drain();
        finish();
        this.barrier();
      }
      const next = withU32(emit, 'add', step, 1);
      const finish = this.start(
        loadsAt(emit, early, emit.apply('min', next, withU32(emit, 'sub', loop.to, 1))),
        next,
        stages,
      );
      emit.statements(rest.slice(cut));
      this.drain();
      if (stages === 1 && late.length === 0 && !rest.slice(lastUse + 1).some(isBarrier)) this.barrier();
      finish();
    });
  }

  /**
   * For a body with barriers of its own between the uses of its early tiles and those of its `late` ones. All are loaded as a
   * step starts, and stored before statement `cut`, which is the last such barrier.
   */
  private atBarrier(pipeline: Pipelined, late: readonly TileLoad[], cut: number): void {
    const { emit } = this;
    const { loop, loads, rest } = pipeline;
    const early = { ...pipeline, loads: loads.filter((load) => !late.includes(load)) };
    emit.if(emit.apply('lt', loop.from, loop.to), () => this.start(loadsAt(emit, early, loop.from), loop.from, 1)());
    this.eachStep(pipeline, 1, (step) => {
      this.barrier();
      const next = emit.apply('min', withU32(emit, 'add', step, 1), withU32(emit, 'sub', loop.to, 1));
      const wanted = [...loadsAt(emit, { ...pipeline, loads: late }, step), ...loadsAt(emit, early, next)];
      const finish = this.start(wanted, step, 1);
      emit.statements(rest.slice(0, cut));
      finish();
      emit.statements(rest.slice(cut));
    });
  }

  /** Answers whether it could do better than loading in place. */
  loop(pipeline: Pipelined): boolean {
    const { loads, rest, stages } = pipeline;
    const uses = loads.map(({ to }) => usesOf(rest, to.root));
    const firstEnd = Math.min(...uses.map((own) => own.at(-1) ?? -1));
    const late = stages > 1 ? [] : loads.filter((_, i) => (uses[i]?.[0] ?? -1) > firstEnd);
    const lastEarly = Math.max(
      ...uses.flatMap((own, i) => (late.includes(loads[i] as TileLoad) ? [] : [own.at(-1) ?? -1])),
    );
    const takeTurns = late.length > 0 && late.every(({ to }) => (usesOf(rest, to.root)[0] as number) > lastEarly);
    if (this.copies && stages === 1 && !takeTurns) return false;
    this.drain();
    this.barrier();
    const firstLate = Math.min(...late.map(({ to }) => usesOf(rest, to.root)[0] ?? -1));
    const between = range(rest.length).filter((i) => i > lastEarly && i < firstLate && isBarrier(rest[i]));
    if (takeTurns && !this.copies && !this.hasBackground && between.length > 1)
      this.atBarrier(pipeline, late, Math.max(...between));
    else if (takeTurns) this.oneAhead(pipeline, 1, late, lastEarly + 1);
    else if (this.copies) this.throughRing(pipeline);
    else this.oneAhead(pipeline, Math.min(2, stages), [], 0);
    return true;
  }
}

/** Carried values must have become variables. */
export function lowerTileLoads(
  original: Kernel,
  { through, backgroundProducts = false, except }: TileLoadOptions,
): Kernel {
  const isOurs = (statement: Statement): statement is TileLoad =>
    isTileLoad(statement) && except?.has(statement.to.root) !== true;
  const loads = tileLoadsOf(original).filter(isOurs);
  if (loads.length === 0) return original;
  const { kernel, widths } = (through === 'copies' ? copyWidths : registerWidths)(original, loads);
  const hasBackground = backgroundProducts && someStatement(kernel, overlaps);
  return rewrite(kernel, (statement, emit) => {
    const scheduler = (): Scheduler => new Scheduler(emit, widths, through === 'copies', hasBackground);
    if (isOurs(statement)) return scheduler().inPlace(statement);
    const pipeline = statement.kind === 'for' ? pipelined(original, statement, isOurs) : undefined;
    return pipeline !== undefined && scheduler().loop(pipeline) ? null : undefined;
  });
}
