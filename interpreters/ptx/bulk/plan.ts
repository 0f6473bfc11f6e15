/**
 * Plans a kernel's bulk tensor copies (TMA) on sm_90a. A producer warp runs ahead and fills rings of stages, with a pair of
 * mbarriers for each stage, and the kernel's own invocations consume them. Sums of halves leave through staging memory.
 */
import { remembered } from '../../../src/ir/cached.js';
import { isNamedInFunction } from '../../../src/ir/analysis/uses.js';
import { invocationsOf, type Kernel } from '../../../src/ir/kernel.js';
import { bandRows, panelWidth, warpSize } from '../../../src/ir/operations/tiles.js';
import type { Id, Statement, TileLoad, TileStore } from '../../../src/ir/statement.js';
import { placesOf } from '../../../src/ir/traversal/places.js';
import { blocksOf, holds, operandsOf, walkKernel } from '../../../src/ir/traversal/walk.js';
import { stagesOf, tileLoadsOf } from '../../../src/passes/lower/pipeline/steps.js';
import { someStatement } from '../../../src/passes/lower/search.js';
import { multiplesIn } from '../../../src/passes/lower/toolkit.js';
import { layoutOf, roundUp } from '../../../src/types/layout.js';
import { swizzlePeriod } from '../memory/storage.js';
import { hasWarpgroups, type Target, warpgroupSize } from '../target.js';
import { type Deferred, deferredOf } from './deferred.js';
import { type Roles, rolesOf, spareRegisters } from './roles.js';
import { type Life, type Schedule, scheduleOf, startsAt } from './schedule.js';
import { commonTo, isForeseeable, sliceOf } from './slice.js';
import { alignment, edgeOf, halfSize, type TensorMap, tensorMapOf } from './tensor-map.js';

/** Arrays whose tiles always come and go together share their barriers. */
export interface Ring {
  readonly stages: number;
  /** For each place where they are loaded, one life for each array, in order. */
  readonly steps: readonly (readonly Life[])[];
  /** Other workgroups fill it too, so they are told when a stage is free. */
  readonly isShared: boolean;
}

export interface Transfer {
  /** Its position in `maps`. */
  readonly map: number;
  /** That of a map whose box is the matrix's last rows, for a load that hangs over them. */
  readonly edge?: number | undefined;
  /** Each workgroup of the cluster loads a share of the rows for all. */
  readonly multicast: boolean;
}

export interface BulkPlan extends Roles, Omit<Schedule, 'lives'> {
  /** The workgroup arrays that are loaded, and the bindings that are stored to. */
  readonly roots: ReadonlySet<Id>;
  readonly maps: readonly TensorMap[];
  readonly transfers: ReadonlyMap<Statement, Transfer>;
  readonly rings: readonly Ring[];
  readonly producer: readonly Statement[];
  readonly deferred: Deferred | undefined;
  readonly cluster: number;
  /** Bytes of staging memory for each warp's stores. */
  readonly staging: number;
  /** Bytes of shared memory for all staging, and after it the barriers. */
  readonly reserved: number;
}

/** The most rows in a box. */
const tallestBox = 256;
const mostMaps = 12;
const registersPerEdge = 12;
/** Room for the mbarriers of 32 stages. */
const barrierBytes = 512;
/** A multiprocessor's shared memory is this much more than one workgroup's, and each workgroup costs as much. */
const reservedBytes = 1024;
/** A warp's staging memory is a ring of buffers of this size, which each hold the widest box. */
export const stagingBuffer = bandRows * 64 * halfSize;
/** The registers in which each invocation holds one buffer's halves. */
export const pairsPerBuffer = stagingBuffer / warpSize / 4;

const isStore = (statement: Statement): statement is TileStore => statement.kind === 'tileStore';

const rootOf = (piece: TileLoad | TileStore): Id => (isStore(piece) ? piece.place : piece.to).root;

function storesOf(kernel: Kernel): TileStore[] {
  const stores: TileStore[] = [];
  walkKernel(kernel, (statement) => isStore(statement) && stores.push(statement));
  return stores;
}

/** The arrays and bindings that may suit bulk copies, by what can be told before any lowering. */
export function bulkCandidates(kernel: Kernel, target: Target, only?: readonly Id[]): Set<Id> {
  const invocations = invocationsOf(kernel);
  const suits = hasWarpgroups(target, kernel) && kernel.workgroup[0] === invocations && kernel.hints?.prefetch !== true;
  const loads = suits && invocations + warpgroupSize <= 1024 ? tileLoadsOf(kernel) : [];
  const pieces = loads.length === 0 ? [] : [...loads, ...storesOf(kernel)];
  const roots = new Set(pieces.map(rootOf));
  for (const piece of pieces) {
    const isPlain = isStore(piece) ? piece.width < 4 : piece.pitch !== undefined;
    if (
      isPlain ||
      only?.includes(piece.place.root) === false ||
      tensorMapOf(kernel, piece, piece.sides, false) === undefined
    )
      roots.delete(rootOf(piece));
  }
  return roots;
}

function boxRows(rows: number): number {
  let pieces = Math.ceil(rows / tallestBox);
  while (rows % (8 * pieces) !== 0) pieces++;
  return rows / pieces;
}

function ringsOf(kernel: Kernel, lives: readonly Life[], isMulticast: (load: TileLoad) => boolean): Ring[] {
  const [numbers, byRoot, groups] = [new Map<unknown, number>(), new Map<Id, Life[]>(), new Map<string, Life[][]>()];
  const numberOf = (statement: unknown): number => remembered(numbers, statement, () => numbers.size);
  for (const life of lives) remembered(byRoot, life.load.to.root, () => []).push(life);
  for (const own of byRoot.values()) {
    const key = own.map(({ load, first, last, lag, drains }) => [
      stagesOf(kernel, load),
      ...[first, last, lag?.until, drains].map(numberOf),
    ]);
    remembered(groups, key.join(), () => []).push(own);
  }
  return [...groups.values()].map((members) => {
    const steps = (members[0] as Life[]).map((_, site) =>
      members.map((own) => own[site] as Life).sort((a, b) => lives.indexOf(a) - lives.indexOf(b)),
    );
    const { load } = steps[0]?.[0] as Life;
    return { stages: stagesOf(kernel, load), steps, isShared: steps.flat().some((life) => isMulticast(life.load)) };
  });
}

/**
 * Plans for a kernel that is lowered and optimised but for the loads and stores of `roots`. If some of those cannot be bulk
 * copies, it answers with the rest instead, and the kernel must be lowered again. `alone` rules out clusters.
 */
export function planBulk(kernel: Kernel, target: Target, roots: ReadonlySet<Id>, alone: boolean): BulkPlan | Set<Id> {
  const [isMultiple, refused] = [multiplesIn(kernel), new Set<Id>()];
  const [loads, stores] = [tileLoadsOf(kernel), storesOf(kernel)];
  const { lives, turns, idle } = scheduleOf(kernel, roots);

  for (const load of loads) {
    const [{ root }, sibling] = [load.to, loads.find(({ to }) => to.root === load.to.root) as TileLoad];
    const suits =
      load.sides.rows * load.sides.columns === sibling.sides.rows * sibling.sides.columns &&
      // The producer would not wait for the array to be zeroed.
      kernel.globals.some(
        (global) => global.id === root && 'uninitialized' in global && global.uninitialized === true,
      ) &&
      !isNamedInFunction(kernel, root) &&
      isMultiple(load.corner[0] as Id, alignment) &&
      lives.some((life) => life.load === load) &&
      isForeseeable(kernel, load, operandsOf(load));
    if (!suits) refused.add(root);
  }
  // Only products may read a ring, and only its own statements may touch what is stored in the background.
  walkKernel(kernel, (statement) => {
    for (const place of placesOf(statement).filter(({ root }) => roots.has(root))) {
      const isOwn = (load: TileLoad): boolean => load.to.root === place.root && startsAt(place, load.id);
      const isRead = statement.kind === 'tileProduct' && loads.some(isOwn);
      const isMoved = isStore(statement) || (statement.kind === 'tileLoad' && statement.to === place);
      if (!isRead && !isMoved && statement.kind !== 'length') refused.add(place.root);
    }
  });
  const ordersStores = someStatement(kernel, (each) => each.kind === 'barrier' && each.scope === 'storage');
  // A store's box may not start before its matrix, so its corner must be aligned: then no box lies across the edge.
  const storeWidth = ({ sides, corner }: TileStore): number =>
    [64, 32, 16].find((width) => sides.columns % width === 0 && isMultiple(corner[0] as Id, width)) ?? 0;
  for (const store of stores) {
    const suits =
      !ordersStores &&
      !isNamedInFunction(kernel, store.place.root) &&
      storeWidth(store) > 0 &&
      isMultiple(store.corner[1] as Id, bandRows) &&
      isForeseeable(kernel, store, store.corner);
    if (!suits) refused.add(store.place.root);
  }

  const used = kernel.globals.reduce(
    (bytes, global) => bytes + (global.space === 'workgroup' ? roundUp(layoutOf(global.type).size, swizzlePeriod) : 0),
    barrierBytes,
  );
  const [whole, warps] = [target.workgroupMemory + reservedBytes, invocationsOf(kernel) / warpSize];
  const roles = rolesOf(kernel, Math.min(kernel.hints?.minWorkgroups ?? 1, Math.floor(whole / (used + reservedBytes))));
  if (loads.length === 0 || roles === undefined) return new Set();
  const room = Math.floor((whole / roles.resident - reservedBytes - used) / warps / stagingBuffer);
  const wanted = Math.max(0, ...stores.map(({ sides }) => (sides.rows * sides.columns * halfSize) / warps));
  if (room < 1) for (const { place } of stores) refused.add(place.root);

  const producer = sliceOf(kernel, loads);
  const size = alone ? 1 : (kernel.hints?.cluster ?? 1);
  const isShared = commonTo(kernel, size);
  const parts = holds(producer, (each) => blocksOf(each).length > 0 && !operandsOf(each).every(isShared));
  const isMulticast = (load: TileLoad): boolean =>
    size > 1 && !parts && load.sides.rows % (8 * size) === 0 && load.corner.every(isShared);

  const [maps, transfers] = [[] as TensorMap[], new Map<Statement, Transfer>()];
  function positionOf(map: TensorMap | undefined): number | undefined {
    const known = maps.findIndex(({ text }) => text === map?.text);
    return known >= 0 ? known : map === undefined || maps.length === mostMaps ? undefined : maps.push(map) - 1;
  }
  for (const piece of [...loads, ...stores]) {
    const { rows, columns } = piece.sides;
    const multicast = !isStore(piece) && isMulticast(piece);
    const box = isStore(piece)
      ? { rows: bandRows, columns: storeWidth(piece) }
      : { rows: boxRows(rows / (multicast ? size : 1)), columns: panelWidth(columns) };
    const map = positionOf(tensorMapOf(kernel, piece, box, isStore(piece)));
    if (map === undefined) refused.add(rootOf(piece));
    else transfers.set(piece, { multicast, map });
  }
  // A shorter box takes registers for each load, and a producer that gave most of its own away would spill them.
  const hasRoomForEdges = loads.length * registersPerEdge <= (roles.registers?.producer ?? Infinity);
  for (const load of hasRoomForEdges ? loads : []) {
    const transfer = transfers.get(load);
    const map = transfer && maps[transfer.map];
    if (transfer === undefined || map === undefined || load.sides.rows > tallestBox) continue;
    transfers.set(load, { ...transfer, edge: positionOf(edgeOf(map)) });
  }
  const rings = ringsOf(kernel, lives, isMulticast);
  const stages = rings.reduce((sum, ring) => sum + ring.stages, 0);
  if (16 * stages > barrierBytes) return new Set();
  if (refused.size > 0) return new Set([...roots].filter((root) => !refused.has(root)));
  const buffers = Math.ceil(wanted / stagingBuffer);
  const staging = stagingBuffer * Math.min(room, buffers);
  const holdable = Math.floor(spareRegisters(kernel, roles) / pairsPerBuffer);
  return {
    ...{ roots, maps, transfers, rings, producer, idle, ...roles },
    turns: invocationsOf(kernel) > warpgroupSize ? turns : [],
    deferred: deferredOf(kernel, roots, stores, Math.min(buffers, holdable)),
    cluster: rings.some((ring) => ring.isShared) ? size : 1,
    staging,
    reserved: warps * staging + barrierBytes,
  };
}
