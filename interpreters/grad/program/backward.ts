/** Reverse mode over a program: what each kind of step leaves on the tape. */
import {
  bindingsOf,
  type BufferHandle,
  type BufferRange,
  type Command,
  type DeviceBuffer,
  Gpu,
  type GpuBlock,
  gpuError,
  type GpuF,
  type GradientRule,
  type Kernel,
} from '../../../src/index.js';
import { type Id, placesOf, walkKernel } from '../../ir/index.js';
import { gradientType, hasFloats, scaleOf } from '../floats.js';
import { adjointOf, type DerivativeRanges, reverseCommand, type TapeOptions } from '../run/commands.js';
import { addInto, boundLike, isWritable, overlap, rangesIn } from '../run/ranges.js';
import { entriesOf, type Mode, plainly } from './interpret.js';
import { mapRanges, nameOf, type Pool } from './memory.js';
import { Activity, Shadows } from './shadows.js';
import { type Kept, Tape } from './tape.js';

const readings = new WeakMap<Kernel, Map<string, 'contents' | 'length'>>();

/** What a kernel wants of each of its bindings. */
function readingsOf(kernel: Kernel): Map<string, 'contents' | 'length'> {
  const known = readings.get(kernel);
  if (known !== undefined) return known;
  const accessed = new Set<Id>();
  walkKernel(kernel, (statement) => {
    if (statement.kind !== 'length') for (const { root } of placesOf(statement)) accessed.add(root);
  });
  const own = new Map(
    bindingsOf(kernel).map(({ id, name }) => [name, accessed.has(id) ? 'contents' : 'length'] as const),
  );
  readings.set(kernel, own);
  return own;
}

export class Backward implements Mode {
  readonly tape: Tape;
  readonly activity: Activity;
  readonly shadows: Shadows;

  constructor(
    private readonly pool: Pool,
    private readonly options: TapeOptions | undefined,
    /** The buffers whose shadows are wanted at the end. */
    results: ReadonlySet<BufferHandle>,
  ) {
    this.tape = new Tape(pool);
    this.activity = new Activity((buffer) => {
      if (!results.has(buffer)) this.tape.onReverse(() => Gpu.of(this.shadows.drop(buffer)));
    });
    this.shadows = new Shadows(pool, this.activity.scales);
  }

  perform(command: GpuF): GpuBlock<unknown> {
    return this.tape.perform(command);
  }

  checkpoint(step: 1 | -1): void {
    this.tape.note({ tag: 'checkpoint', step });
  }

  settled(range: BufferRange): GpuBlock<unknown> {
    return Gpu.of(this.tape.onReverse(() => this.shadows.clear(range)));
  }

  copied(from: BufferRange, to: BufferRange): GpuBlock<unknown> {
    const { shadows, pool } = this;
    function* undo(): GpuBlock<void> {
      if (!shadows.isZero(to))
        yield* addInto(pool.device, (yield* shadows.of(to)).range, (yield* shadows.of(from)).range);
    }
    return Gpu.of(this.tape.onReverse(undo));
  }

  *dispatch(command: Command<'Dispatch'>, varied: DerivativeRanges): GpuBlock<void> {
    const { tape, shadows, pool, options } = this;
    const wanted = readingsOf((yield* adjointOf(command, Object.keys(varied))).kernel);
    const slots = command.pipeline.bindings ?? [];
    const kept = command.bindings.map((bound, index) => {
      const reading = wanted.get(slots[index]?.name ?? '');
      if (bound.kind === 'texture' && reading !== undefined) tape.textures.add(bound.texture);
      return rangesIn(bound).map((range) => (reading === 'contents' ? tape.keep(range) : reading && range));
    });
    const counts = 'buffer' in command.workgroups ? tape.keep(command.workgroups) : undefined;
    const written = slots.flatMap((slot) => (isWritable(slot) ? (varied[slot.name] ?? []) : []));
    yield* tape.perform(command);
    tape.onReverse(function* () {
      if (written.every((range) => shadows.isZero(range))) return;
      const [bindings, measures] = [[...command.bindings], [] as BufferHandle[]];
      for (const [index, bound] of command.bindings.entries()) {
        const ranges: BufferRange[] = [];
        for (const each of kept[index] ?? [])
          if (each !== undefined && 'locate' in each) ranges.push(each.locate(each.range) as BufferRange);
          else if (each !== undefined) {
            // Any buffer of that size tells its length.
            const { buffer } = (yield* pool.take(each.size, 'anything')).range;
            measures.push(buffer);
            ranges.push({ ...each, buffer, offset: 0 });
          }
        if (ranges.length > 0) bindings[index] = boundLike(bound, ranges);
      }
      const workgroups = counts?.locate(counts.range) ?? command.workgroups;
      yield* reverseCommand(pool.device, { ...command, bindings, workgroups }, yield* shadows.named(varied), options);
      for (const buffer of measures) pool.giveBack(buffer);
    });
  }

  *ruled(rule: GradientRule, program: Gpu<unknown>): GpuBlock<void> {
    const { tape, activity } = this;
    const { needs = entriesOf(rule.inputs, rule.outputs, rule.inouts).map(([, buffer]) => buffer) } = rule;
    const outputs = entriesOf(rule.outputs).map(([, { range }]) => range);
    const needed = (typeof needs === 'function' ? needs(({ range }) => activity.varied.meets(range)) : needs).flatMap(
      (buffer) => buffer?.range ?? [],
    );
    const inputs = entriesOf(rule.inputs).filter(([, { range }]) => activity.varied.meets(range));
    const isResult = (range: BufferRange): boolean =>
      outputs.some((output) => overlap(output, range)) &&
      !entriesOf(rule.inputs).some(([, own]) => own.range === range);
    const kept = needed.filter((range) => !isResult(range)).map((range) => tape.keep(range));
    yield* program;
    const stale = outputs.filter((range) => activity.varied.meets(range));
    const results = entriesOf(rule.outputs, rule.inouts).filter(([, { type }]) => hasFloats(type));
    for (const [, { range, type }] of results) activity.vary(range, type);
    kept.push(...needed.filter(isResult).map((range) => tape.keep(range)));
    tape.onReverse(() => this.reverseRule(rule, { inputs, results, stale, kept }));
  }

  private *reverseRule(rule: GradientRule, { inputs, results, stale, kept }: RuleStep): GpuBlock<void> {
    const { shadows, pool } = this;
    if (results.every(([, { range }]) => shadows.isZero(range))) return;
    const gradients = new Map<string, DeviceBuffer>();
    for (const [name, buffer] of results) gradients.set(name, yield* shadows.typed(buffer));
    // An input's gradient must start as zeros, so one that has begun to gather gets a buffer to stand in for it.
    const apart = new Map<DeviceBuffer, BufferRange>();
    for (const [name, buffer] of inputs) {
      const own = shadows.isZero(buffer.range)
        ? undefined
        : yield* pool.take(scaleOf(buffer.type) * buffer.size, 'zeros');
      if (own !== undefined) apart.set(own, buffer.range);
      gradients.set(name, own?.as(gradientType(buffer.type)) ?? (yield* shadows.typed(buffer)));
    }
    const reverse = Gpu.gen(() => (rule as Required<GradientRule>).reverse(Object.fromEntries(gradients)));
    yield* plainly(reverse, onKept(rule.name, kept, [...gradients.values()]));
    for (const range of stale) yield* shadows.clear(range);
    for (const [own, range] of apart) {
      yield* addInto(pool.device, own.range, (yield* shadows.of(range)).range);
      pool.giveBack(own.range.buffer);
    }
  }
}

interface RuleStep {
  /** The inputs that need a gradient. */
  readonly inputs: readonly [string, DeviceBuffer][];
  /** The outputs and inouts of floats. */
  readonly results: readonly [string, DeviceBuffer][];
  /** The outputs that were varied before, whose gradient must not pass to those old contents. */
  readonly stale: readonly BufferRange[];
  readonly kept: readonly Kept[];
}

/** Sends a rule's commands to the kept contents of the buffers that they name, and refuses those that would see or spoil any other. */
function onKept(
  name: string,
  kept: readonly Kept[],
  gradients: readonly DeviceBuffer[],
): (command: GpuF) => Gpu<unknown> {
  const own = new Set(gradients.map(({ range }) => range.buffer));
  const fault = (why: string): Error => gpuError('invalid-argument', `The reverse of the rule "${name}" ${why}.`);
  function locate(range: BufferRange, isWritten: boolean): BufferRange {
    if (own.has(range.buffer) || range.size === 0) return range;
    if (isWritten) throw fault(`writes ${nameOf(range.buffer)}, which is no gradient and which it did not make`);
    for (const each of kept) {
      const now = each.locate(range);
      if (now !== undefined) return now;
    }
    throw fault(
      `reads ${nameOf(range.buffer)}, which may have changed since. Name all of that view in the rule's needs`,
    );
  }
  return (command) =>
    Gpu.gen(function* () {
      if (command.tag === 'Replay' || command.tag === 'Time') throw fault('replays a recording. Run its program there');
      const answer = yield* Gpu.command<GpuF['tag']>(mapRanges(command, locate));
      if (command.tag === 'NewBuffer') own.add(answer as BufferHandle);
      return answer;
    });
}
