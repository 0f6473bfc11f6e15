/**
 * What the two modes share in interpreting a program: following which buffers are varied through its commands and
 * annotations, and refusing what no derivative can follow.
 */
import {
  type BufferRange,
  type Command,
  type DeviceBuffer,
  Gpu,
  type GpuBlock,
  gpuError,
  type GpuF,
  type GradientRule,
  type RuleBuffers,
  type Type,
} from '../../../src/index.js';
import { intercept, type RuleAnnotation, type RuleAnswer } from '../../ir/index.js';
import { hasFloats } from '../floats.js';
import type { DerivativeRanges } from '../run/commands.js';
import { overlap } from '../run/ranges.js';
import { nameOf, usesOf, withOwnBytes } from './memory.js';
import { type Activity, bitsFault } from './shadows.js';

export type Annotation =
  | RuleAnnotation
  | { readonly tag: 'checkpoint'; readonly step: 1 | -1 }
  | { readonly tag: 'detach'; readonly range: BufferRange };

/** What a mode does about each kind of step. Ranges are the program's own, not their shadows. */
export interface Mode {
  /** Runs a command that has no derivative, or whose derivative comes next. */
  perform(command: GpuF): GpuBlock<unknown>;
  dispatch(command: Command<'Dispatch'>, varied: DerivativeRanges): GpuBlock<unknown>;
  copied(from: BufferRange, to: BufferRange): GpuBlock<unknown>;
  /** A varied range has become a constant. */
  settled(range: BufferRange): GpuBlock<unknown>;
  /** Runs a program under its rule's `reverse`. Absent in a mode that has no use for one. */
  ruled?(rule: GradientRule, program: Gpu<unknown>): GpuBlock<unknown>;
  checkpoint?(step: 1 | -1): void;
}

export const entriesOf = (...all: (RuleBuffers | undefined)[]): [string, DeviceBuffer][] =>
  all.flatMap((buffers = {}) =>
    Object.entries(buffers).flatMap(([name, own]): [string, DeviceBuffer][] => (own ? [[name, own]] : [])),
  );

/** Runs a program as a region, in which rules count for nothing. */
export const plainly = (program: Gpu<unknown>, perform: (command: GpuF) => Gpu<unknown>): Gpu<unknown> =>
  intercept(Gpu.region(program), Object.assign(perform, { annotated: () => Gpu.of(undefined) }));

class Interpreter {
  private readonly recordings = new Map<unknown, Command<'Record'>['commands']>();

  constructor(
    private readonly activity: Activity,
    private readonly mode: Mode,
  ) {}

  /** Gives `perform` each command of a replay in its place. */
  unrolled(perform: (command: GpuF) => GpuBlock<unknown>): (command: GpuF) => Gpu<unknown> {
    const { recordings } = this;
    function* run(command: GpuF): GpuBlock<unknown> {
      if (command.tag !== 'Replay' && command.tag !== 'Time') {
        const answer = yield* perform(command);
        if (command.tag === 'Record') recordings.set(answer, command.commands);
        return answer;
      }
      const commands = recordings.get(command.recording);
      if (commands === undefined)
        throw gpuError(
          'unsupported',
          'A recording that was made outside a differentiated program cannot be replayed in it. Run its program there, and record the whole step.',
        );
      for (const each of commands) yield* perform(each);
      return command.tag === 'Time' ? 0 : undefined;
    }
    return (command) => Gpu.gen(() => run(withOwnBytes(command)));
  }

  private *settle(range: BufferRange): GpuBlock<void> {
    if (this.activity.varied.meets(range)) yield* this.mode.settled(range);
    this.activity.varied.remove(range);
  }

  *command(command: GpuF): GpuBlock<unknown> {
    const { activity, mode } = this;
    if (command.tag === 'Dispatch') {
      const varied = yield* activity.at(command);
      return yield* Object.keys(varied).length > 0 ? mode.dispatch(command, varied) : mode.perform(command);
    }
    const uses = usesOf(command);
    const [first] = uses.filter(({ range }) => activity.varied.meets(range));
    if (first !== undefined && (command.tag === 'ReadBuffer' || command.tag === 'ExposeBuffer'))
      throw gpuError(
        'unsupported',
        `No derivative can follow ${nameOf(first.range.buffer)} to the host. Read it after the differentiated program, or read a copy that is detached.`,
      );
    const answer = yield* mode.perform(command);
    if (command.tag === 'CopyBuffer' && first?.isWritten === false) {
      if (activity.varied.meets(command.to)) yield* mode.settled(command.to);
      activity.vary(command.to, activity.types.get(command.from.buffer) as Type);
      yield* mode.copied(command.from, command.to);
    } else if (first !== undefined) yield* this.settle(first.range);
    return answer;
  }

  /** A rule's program as one step. A buffer that the rule leaves out would lose its gradient. */
  private opaque(rule: GradientRule, program: Gpu<unknown>): Gpu<unknown> {
    const [{ activity, mode }, made] = [this, new Set<unknown>()];
    const isAmong = (range: BufferRange, ...all: (RuleBuffers | undefined)[]): boolean =>
      entriesOf(...all).some(
        ([, { range: own }]) => overlap(own, range) || (own.size === 0 && own.buffer === range.buffer),
      );
    const fault = (what: string, among: string): Error =>
      gpuError(
        'invalid-argument',
        `The program of the rule "${rule.name}" ${what}. Name it among the rule's ${among}.`,
      );
    function* perform(command: GpuF): GpuBlock<unknown> {
      for (const { range, isWritten } of usesOf(command)) {
        if (made.has(range.buffer) || isAmong(range, rule.outputs, rule.inouts)) continue;
        if (isWritten) throw fault(`writes ${nameOf(range.buffer)}`, 'outputs or inouts');
        if (activity.varied.meets(range) && !isAmong(range, rule.inputs))
          throw fault(`reads ${nameOf(range.buffer)} that needs a gradient`, 'inputs');
      }
      const answer = yield* mode.perform(command);
      if (command.tag === 'NewBuffer') made.add(answer);
      return answer;
    }
    return plainly(program, this.unrolled(perform));
  }

  private *rule({ program, rule: ruleFor }: RuleAnnotation, isNearest: boolean): GpuBlock<RuleAnswer> {
    const { activity, mode } = this;
    const isVaried = (buffer: DeviceBuffer | undefined): boolean =>
      buffer !== undefined && activity.varied.meets(buffer.range);
    const rule = ruleFor();
    const [sources, results] = [entriesOf(rule.inputs, rule.inouts), entriesOf(rule.outputs, rule.inouts)];
    const names = entriesOf(rule.inputs, rule.outputs, rule.inouts).map(([name]) => name);
    if (new Set(names).size < names.length)
      throw gpuError('invalid-argument', `The rule "${rule.name}" gives two of its buffers one name.`);
    if (!isNearest) throw outOfSight(`The rule "${rule.name}"`);
    const floats = results.filter(([, { type }]) => hasFloats(type));
    const isFed = sources.some(([, buffer]) => isVaried(buffer));
    if (!isFed && !results.some(([, buffer]) => isVaried(buffer))) return undefined;
    const isDerived =
      rule.reverse === undefined ||
      (isFed && floats.length > 0 && (mode.ruled === undefined || rule.constants?.some(isVaried) === true));
    if (isDerived) return rule.derivable;
    const bits = sources.find(([, buffer]) => isVaried(buffer) && !hasFloats(buffer.type));
    if (bits !== undefined) throw bitsFault(rule.name, bits[0], bits[1].type);
    const opaque = this.opaque(rule, program);
    if (isFed && floats.length > 0) {
      for (const [, { range, type }] of sources) if (activity.varied.meets(range)) activity.vary(range, type);
      yield* (mode as Required<Mode>).ruled(rule, opaque);
    } else yield* opaque;
    for (const [, { range, type }] of entriesOf(rule.outputs))
      if (!isFed || !hasFloats(type)) yield* this.settle(range);
    return 'done';
  }

  *annotated(annotation: Annotation, isNearest: boolean): GpuBlock<RuleAnswer> {
    if (annotation.tag === 'rule') return yield* this.rule(annotation, isNearest);
    if (annotation.tag === 'checkpoint') this.mode.checkpoint?.(annotation.step);
    else if (annotation.tag === 'detach' && !isNearest) throw outOfSight('detach');
    else if (annotation.tag === 'detach') yield* this.settle(annotation.range);
    return undefined;
  }
}

const outOfSight = (what: string): Error =>
  gpuError(
    'unsupported',
    `${what} cannot be recorded or intercepted inside a differentiated program. Run it there as it is, and record the whole step.`,
  );

export function interpreted(program: Gpu<unknown>, activity: Activity, mode: Mode): Gpu<unknown> {
  const interpreter = new Interpreter(activity, mode);
  const annotated = (annotation: object, isNearest: boolean): Gpu<unknown> =>
    Gpu.gen(() => interpreter.annotated(annotation as Annotation, isNearest));
  const perform = interpreter.unrolled((command) => interpreter.command(command));
  return intercept(Gpu.region(program), Object.assign(perform, { annotated }));
}
