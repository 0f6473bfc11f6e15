/**
 * Runs a PTX module on the CPU, to test the printer where there is no card. It is as unhelpful as the hardware may be:
 * memory starts as rubbish, and each thread runs alone until it must wait, so lanes meet only where the text makes them.
 * Warps get as far apart as they can, and what goes on in the background happens as late as it may.
 */
import { arithmetic, Registers } from './arithmetic.js';
import { synchronises } from './barriers.js';
import { background, passes, Workgroup } from './bulk.js';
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
      const waits = ['barrier', 'setmaxnreg'].includes(name) || instruction.parts.includes('try_wait');
      if (waits || name in collectives) return undefined;
      if (name === 'ret') return (thread) => ((thread.state = 'done'), thread.group.leave(thread));
      if (['mbarrier', 'prefetch'].includes(name) || instruction.parts.includes('bulk')) return background(instruction);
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
  while (thread.state === 'ready') {
    const at = thread.next++;
    const { guard, text } = module.instructions[at]!;
    if (guard !== undefined && (thread.registers.words[2 * guard.slot]! & 1) !== guard.holds) continue;
    const step = program[at];
    if (step === undefined) return void (thread.state = 'waiting');
    try {
      step(thread);
    } catch (cause) {
      throw new Error(`${text} ${(cause as Error).message}`, { cause });
    }
  }
}

/** Lets the lanes that wait with this one go on, if all have come and nothing holds them up. */
function meet(module: Module, warp: readonly Running[], thread: Running): boolean {
  const instruction = module.instructions[thread.next - 1]!;
  const [name, mode] = instruction.parts as [string, string];
  const isHere = (other?: Running) => other?.state === 'waiting' && other.next === thread.next;
  if (name === 'mbarrier') return passes(instruction, thread) && Boolean((thread.state = 'ready'));
  if (name === 'barrier' || name === 'setmaxnreg' || (name === 'bar' && mode !== 'warp')) {
    if (!warp.every(isHere) || !synchronises(instruction, thread)) return false;
    for (const other of warp) other.state = 'ready';
    return true;
  }
  const [mask, lanes] = [maskOf(instruction, thread), [] as Running[]];
  for (let lane = 0; lane < 32; lane++) {
    if (((mask >>> lane) & 1) === 0) continue;
    if (!isHere(warp[lane]) || maskOf(instruction, warp[lane]!) !== mask) return false;
    lanes[lane] = warp[lane]!;
  }
  if (!lanes.includes(thread)) throw new Error(`${instruction.text} The mask leaves out the lane itself`);
  lanes
    .map((_, lane) => collectives[name]!(instruction, lanes, lane))
    .forEach((words, lane) => {
      words.forEach((word, element) => (lanes[lane]!.registers.words[2 * instruction.operands[0]![element]!] = word));
      lanes[lane]!.state = 'ready';
    });
  return true;
}

/** Runs a warp as far as it can go, and answers whether that was anywhere. */
function exhaust(module: Module, warp: readonly Running[]): boolean {
  for (let hasMoved = false; ; hasMoved = true) {
    let moved = warp.some(({ state }) => state === 'ready');
    for (const thread of warp) advance(module, thread);
    for (const thread of warp) if (thread.state === 'waiting' && meet(module, warp, thread)) moved = true;
    if (!moved) return hasMoved;
  }
}

const pointsIn = ([width, height, depth]: readonly number[]) =>
  Array.from({ length: width! * height! * depth! }, (_, at) => [
    at % width!,
    Math.floor(at / width!) % height!,
    Math.floor(at / width! / height!),
  ]);

export function launch(module: Module, { grid, dynamicBytes, parameters, global }: Launch) {
  const memory = (size: number) => within(new Uint8Array(size).fill(rubbish));
  const [tables, points, locals] = [within(module.tables), pointsIn(grid), pointsIn(module.workgroup)];

  function warpsOf(point: readonly number[], cluster: Workgroup[]): Running[][] {
    const spaces = {
      shared: memory(module.sizes['shared']! + dynamicBytes),
      param: within(parameters),
      global: (address: number, size: number) => (address < module.tables.length ? tables : global)(address, size),
    };
    const group = new Workgroup(cluster, spaces.shared, locals.length, module.registerCap);
    const threads = locals.map((local, index): Running => {
      const registers = new Registers(module.registers.slice());
      const set = (name: string, value: number) => {
        const slot = module.slots.get(`%${name}`);
        if (slot !== undefined) registers.words[2 * slot] = value;
      };
      for (const [name, values] of Object.entries({ tid: local, ctaid: point, nctaid: grid }))
        values.forEach((value, axis) => set(`${name}.${'xyz'[axis]}`, value));
      set('laneid', index % 32);
      set('lanemask_lt', 2 ** (index % 32) - 1);
      set('cluster_ctarank', cluster.indexOf(group));
      return {
        ...{ index, registers, group, copies: [[]], products: [[]], stores: [[]] },
        spaces: { ...spaces, local: memory(module.sizes['local']!) },
        next: 0,
        state: 'ready',
      };
    });
    return Array.from({ length: Math.ceil(threads.length / 32) }, (_, warp) =>
      threads.slice(32 * warp, 32 * warp + 32),
    );
  }

  if (grid[0]! % module.cluster !== 0) throw new Error('The grid is not made of whole clusters');
  while (points.length > 0) {
    const cluster: Workgroup[] = [];
    const warps = points.splice(0, module.cluster).flatMap((point) => warpsOf(point, cluster));
    // A bulk load lands only when no warp can go on without it.
    while (warps.some((warp) => exhaust(module, warp)) || cluster.some((group) => group.land()));
    const stuck = warps.flat().find(({ state }) => state !== 'done');
    if (stuck !== undefined) throw new Error(`${module.instructions[stuck.next - 1]!.text} waits for ever`);
  }
}
