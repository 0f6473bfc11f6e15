/** Runs one dispatch of a checked kernel over bytes, which it changes in place. */
import { cached } from '../../src/ir/cached.js';
import type { Finding } from '../../src/ir/finding.js';
import type { Binding, Global, Kernel, Table, Variable } from '../../src/ir/kernel.js';
import { bindingsOf, isBinding, isReadOnly } from '../../src/ir/kernel.js';
import { type Sampler, texelSize } from '../../src/ir/operations/texture.js';
import { layoutOf, roundUp } from '../../src/types/layout.js';
import { writeScalar } from '../../src/types/pack.js';
import { array, type Type } from '../../src/types/type.js';
import { scalarsOf } from '../../src/ir/meaning/scalarise.js';
import { type Leaf, leavesOf } from './compile/memory/address.js';
import { programOf } from './compile/program.js';
import { Coverage } from './machine/coverage.js';
import { Halves } from './machine/halves.js';
import { Memory, type Texture } from './machine/memory.js';
import { Report, type Site, type Triple } from './machine/report.js';
import { type LineTraffic, Traffic } from './machine/traffic.js';
import { type Dispatch, Workgroup } from './machine/workgroup.js';
import { Meter } from './meter.js';
import { sampleOf } from './sample.js';
import { runWorkgroups, seeded } from './schedule.js';
import type { Settings } from './settings.js';

/** What is bound: bytes that start at a multiple of 4, a texture, or a sampler. */
export type Resource = { readonly bytes: Uint8Array } | Texture | Sampler;

export interface Job {
  readonly kernel: Kernel;
  readonly grid: Triple;
  /** For each binding in order, from `memoryFor`; a buffer array has several. */
  readonly memories: readonly (readonly Memory[])[];
  readonly settings: Settings;
  readonly print: (line: string) => void;
  readonly countsTraffic?: boolean;
  /** Carries error bounds, taking the results of these families of atomics as undecided. */
  readonly contested?: Set<string>;
  readonly exactBeyond?: number | undefined;
}

export interface Evaluation {
  readonly findings: readonly Finding[];
  readonly steps: number;
  /** The float operations among them. With bounds, those take most of the time. */
  readonly roundings: number;
  /** How many workgroups ran to their end. */
  readonly finished: number;
  readonly traffic: readonly LineTraffic[];
  readonly undecided: string | undefined;
  /** With bounds: how many results rounding could move by any amount, and the operation that widened most bounds. */
  readonly jumps: number;
  readonly widest: Site | undefined;
  readonly hasProductOverflow: boolean;
  readonly coarsest: number;
  /** The families of atomics whose results were taken as decided. */
  readonly trusted: ReadonlySet<string>;
}

const nothing = new Uint8Array();

export function memoryFor(binding: Binding, resource: Resource, bounded: boolean): Memory {
  const { name } = binding;
  const writable = !isReadOnly(binding);
  if ('filter' in resource) return new Memory(name, 'u32', nothing, undefined, bounded, undefined, resource);
  if (!('format' in resource)) {
    const type = 'type' in binding ? binding.type : 'u32';
    const memory = new Memory(name, type, resource.bytes, writable ? 'storage' : undefined, bounded);
    memory.isScratch = 'scratch' in binding && binding.scratch === true;
    return memory;
  }
  const texels: Type = { ...array('u32'), stride: texelSize(resource.format) };
  return new Memory(name, texels, resource.bytes, writable ? 'texture' : undefined, bounded, resource);
}

const bytesFor = (type: Type): Uint8Array => new Uint8Array(roundUp(layoutOf(type).size, 4));
const nameOf = ({ label, space }: Table | Variable): string => label ?? `a ${space} variable`;

const tableMemory = cached((table: Table): Memory => {
  const bytes = bytesFor(table.type);
  const view = new DataView(bytes.buffer);
  const leaves = leavesOf(table.type);
  let leaf = 0;
  scalarsOf(table.type).forEach((scalar, i) => {
    writeScalar(view, (leaves[leaf] as Leaf).offset, scalar, table.values[i] ?? 0);
    leaf += scalar === 'u64' ? 2 : 1;
  });
  return new Memory(nameOf(table), table.type, bytes, undefined, false);
});

export function evaluate(job: Job): Evaluation {
  const { kernel, grid, memories, settings, print, countsTraffic, contested, exactBeyond = Infinity } = job;
  const program = programOf(kernel, settings.subgroupSize, settings.laneOrder);
  const { sample } = settings;
  const bounded = contested !== undefined;
  const dispatch: Dispatch = {
    program,
    grid,
    checks: settings.checks || bounded || sample !== undefined,
    bounded,
    exactBeyond,
    coarsest: 0,
    robust: kernel.unchecked !== true && !settings.assume.includes('no-robustness'),
    handsOn: kernel.waitsOnWorkgroups === true,
    stepLimit: settings.stepLimit,
    report: new Report(program.sites, kernel.workgroup, grid, program.indices, settings.accept),
    traffic: countsTraffic === true ? new Traffic() : undefined,
    print,
    random: seeded(settings.seed),
    changes: 0,
    roundings: 0,
    owners: [-1],
    contested: contested ?? new Set(),
    trusted: new Set(),
  };
  const bindings = bindingsOf(kernel);
  const zeroed = new Map<Memory, boolean>();
  const memoriesOf = (global: Global): readonly Memory[] => {
    if (isBinding(global)) return memories[bindings.indexOf(global)] ?? [];
    if (global.space === 'constant') return [tableMemory(global)];
    if (global.space === 'private') return [];
    const memory = new Memory(nameOf(global), global.type, bytesFor(global.type), 'workgroup', bounded);
    zeroed.set(memory, !dispatch.checks || (global.uninitialized !== true && !settings.assume.includes('no-zeroing')));
    return [memory];
  };
  const bound = ([] as Memory[]).concat(...memories);
  const total = grid[0] * grid[1] * grid[2];
  const chosen = sample !== undefined && sample < total ? sampleOf(grid, sample, dispatch.random) : undefined;
  const count = chosen?.length ?? total;
  if (sample !== undefined)
    for (const memory of bound) if (memory.space !== undefined) memory.coverage ??= new Coverage(memory.bytes.length);
  const meter = new Meter(kernel.name, dispatch, count, settings.dispatchLimit);
  let finished = 0;
  // Printed lines keep the order of their invocations, and bank conflicts need whole subgroups.
  const unit = Math.max(program.seesSubgroups ? program.subgroupSize : 1, countsTraffic === true ? 32 : 1);
  const isCut = program.mixesAtomics && !program.prints && unit < program.indices.length;
  runWorkgroups({
    dispatch,
    count,
    skips: count < total,
    create() {
      const own = ([] as Memory[]).concat(...kernel.globals.map(memoriesOf));
      return isCut ? new Halves(dispatch, own, unit) : new Workgroup(dispatch, own);
    },
    start(group, position) {
      for (const memory of group.memories) if (memory.space === 'workgroup') memory.reset(zeroed.get(memory) === true);
      group.start(chosen?.[position] ?? position);
    },
    end({ status, steps, index }) {
      if (status === 'finished') finished++;
      else for (const { coverage } of bound) coverage?.retract(index);
      if (status === 'abandoned') meter.steps += steps;
      else meter.add(steps);
    },
  });
  if (finished < total)
    for (const [i, { id }] of bindings.entries())
      if (program.targets.has(id)) for (const { coverage } of memories[i] ?? []) coverage?.leaveIncomplete();
  const { findings, undecided, widenings } = dispatch.report;
  return {
    findings,
    steps: meter.steps,
    roundings: dispatch.roundings,
    finished,
    undecided,
    jumps: widenings.jumps,
    coarsest: dispatch.coarsest,
    hasProductOverflow: [...widenings.overflows].some((site) => program.sites[site]?.subject === 'mul'),
    widest: program.sites[widenings.worst ?? -1],
    trusted: dispatch.trusted,
    traffic: dispatch.traffic?.byLine(program.sites) ?? [],
  };
}
