/**
 * Runs a PTX module on the CPU, to test the printer where there is no card. It is as unhelpful as the hardware may be:
 * memory starts as rubbish, and each thread runs alone until it must wait, so lanes meet only where the text makes them.
 */
import { arithmetic, Registers } from './arithmetic.js';
import { accesses, type Space, type Thread, within } from './memory.js';
import { type Module, rubbish } from './module.js';
import { collectives, maskOf } from './warp.js';

interface Running extends Thread {
  next: number;
  state: 'ready' | 'waiting' | 'done';
}

export interface Launch {
  readonly grid: readonly number[];
  readonly dynamicBytes: number;
  readonly parameters: Uint8Array;
  readonly global: Space;
}

/** Undefined where a thread stops. */
type Step = ((thread: Running) => void) | undefined;

const programs = new WeakMap<Module, Step[]>();

function programOf(module: Module): Step[] {
  const program =
    programs.get(module) ??
    module.instructions.map((instruction): Step => {
      const name = instruction.parts[0]!;
      if (name === 'ret' || name in collectives) return undefined;
      if (name === 'trap')
        return () => {
          throw new Error('was reached');
        };
      if (name in accesses) return accesses[name]!(instruction);
      const target = module.labels.get(instruction.label!)!;
      if (name === 'bra') return (thread) => void (thread.next = target);
      const compute = arithmetic(instruction);
      return ({ registers }) => compute(registers);
    });
  programs.set(module, program);
  return program;
}

function advance(module: Module, thread: Running) {
  const program = programOf(module);
  for (;;) {
    const at = thread.next++;
    const { guard, parts, text } = module.instructions[at]!;
    if (guard !== undefined && (thread.registers.words[2 * guard.slot]! & 1) !== guard.holds) continue;
    const step = program[at];
    if (step === undefined) return void (thread.state = parts[0] === 'ret' ? 'done' : 'waiting');
    try {
      step(thread);
    } catch (cause) {
      throw new Error(`${text} ${(cause as Error).message}`, { cause });
    }
  }
}

/** Lets the threads that wait with this one go on, if all have come. */
function meet(module: Module, threads: readonly Running[], index: number): boolean {
  const thread = threads[index]!;
  const instruction = module.instructions[thread.next - 1]!;
  const isHere = (other?: Running) => other?.state === 'waiting' && other.next === thread.next;
  const lanes: Running[] = [];
  if (instruction.parts.join('.') === 'bar.sync') {
    if (!threads.every(isHere)) return false;
    for (const other of threads) other.state = 'ready';
    return true;
  }
  const mask = maskOf(instruction, thread);
  for (let lane = 0; lane < 32; lane++) {
    const other = threads[index - (index % 32) + lane];
    if (((mask >>> lane) & 1) === 0) continue;
    if (!isHere(other) || maskOf(instruction, other!) !== mask) return false;
    lanes[lane] = other!;
  }
  if (!lanes.includes(thread)) throw new Error(`${instruction.text} The mask leaves out the lane itself`);
  lanes
    .map((_, lane) => collectives[instruction.parts[0]!]!(instruction, lanes, lane))
    .forEach((words, lane) => {
      words.forEach((word, element) => (lanes[lane]!.registers.words[2 * instruction.operands[0]![element]!] = word));
      lanes[lane]!.state = 'ready';
    });
  return true;
}

const pointsIn = ([width, height, depth]: readonly number[]) =>
  Array.from({ length: width! * height! * depth! }, (_, at) => [
    at % width!,
    Math.floor(at / width!) % height!,
    Math.floor(at / width! / height!),
  ]);

export function launch(module: Module, { grid, dynamicBytes, parameters, global }: Launch) {
  const memory = (size: number) => within(new Uint8Array(size).fill(rubbish));
  const tables = within(module.tables);
  for (const group of pointsIn(grid)) {
    const spaces = {
      shared: memory(module.sizes['shared']! + dynamicBytes),
      param: within(parameters),
      global: (address: number, size: number) => (address < module.tables.length ? tables : global)(address, size),
    };
    const threads = pointsIn(module.workgroup).map((local, index): Running => {
      const registers = new Registers(module.registers.slice());
      const set = (name: string, value: number) => {
        const slot = module.slots.get(`%${name}`);
        if (slot !== undefined) registers.words[2 * slot] = value;
      };
      for (const [name, values] of Object.entries({ tid: local, ctaid: group, nctaid: grid }))
        values.forEach((value, axis) => set(`${name}.${'xyz'[axis]}`, value));
      set('laneid', index % 32);
      set('lanemask_lt', 2 ** (index % 32) - 1);
      return {
        index,
        registers,
        spaces: { ...spaces, local: memory(module.sizes['local']!) },
        copies: [[]],
        next: 0,
        state: 'ready',
      };
    });
    for (let moved = true; moved;) {
      for (const thread of threads) if (thread.state === 'ready') advance(module, thread);
      moved = false;
      for (const [index, thread] of threads.entries())
        if (thread.state === 'waiting' && meet(module, threads, index)) moved = true;
    }
    const stuck = threads.find(({ state }) => state !== 'done');
    if (stuck !== undefined) throw new Error(`${module.instructions[stuck.next - 1]!.text} waits for ever`);
  }
}
