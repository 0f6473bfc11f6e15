/** Where a statement's place lies in memory: which buffer of a buffer array, which offset, and which scalars there. */
import type { Global } from '../../../../src/ir/kernel.js';
import type { SourceLocation, Place } from '../../../../src/ir/statement.js';
import { isAtomic, isScalar, partCount, partType, range, scalarOf } from '../../../../src/types/inspect.js';
import { offsetOf } from '../../../../src/types/layout.js';
import type { Scalar, Type } from '../../../../src/types/type.js';
import type { Memory } from '../../machine/memory.js';
import type { Workgroup } from '../../machine/workgroup.js';
import type { Context, Value } from '../context.js';
import { follow, hasSignedIndex, indicesOf, locate, type Route, routeOf, selectActive, sharedOffset } from './route.js';

/** The bytes that one register is kept in. */
export interface Leaf {
  readonly offset: number;
  readonly scalar: Scalar;
}

export function leavesOf(type: Type, offset = 0): Leaf[] {
  if (type === 'u64') return [0, 4].map((word) => ({ offset: offset + word, scalar: 'u32' }));
  if (isScalar(type) || isAtomic(type)) return [{ offset, scalar: scalarOf(type) }];
  const parts = range(partCount(type) ?? 0);
  return parts.flatMap((part) => leavesOf(partType(type, part) as Type, offset + offsetOf(type, part)));
}

type Access = (group: Workgroup, memory: Memory) => void;

export class Address {
  readonly site: number;
  readonly route: Route;
  private readonly first: number;
  /** For a buffer array: picks the buffer. */
  private readonly choice: Route | undefined;

  /** `adjust` lets a view change the route. */
  constructor(
    context: Context,
    statement: { readonly at?: SourceLocation },
    { root, path }: Place,
    adjust: (route: Route, site: number) => Route = (route) => route,
    signed = hasSignedIndex(context, path),
  ) {
    const global = context.symbols.globals.get(root) as Global & { type: Type; count?: number };
    const skipped = global.count === undefined ? 0 : 1;
    this.site = context.assembler.site(statement, context.nameOf(root), signed);
    this.first = context.memories.get(root) as number;
    this.route = adjust(routeOf(context, global.type, path.slice(skipped), offsetOf), this.site);
    this.choice =
      skipped === 0 ? undefined : routeOf(context, context.typeOf(root), path.slice(0, 1), (_, part) => part);
  }

  /** The registers that an instruction with this address reads. */
  get indices(): Value {
    return [...indicesOf(this.route), ...(this.choice === undefined ? [] : indicesOf(this.choice))];
  }

  /** The memory that all active invocations access, unless they differ. */
  sharedMemory(group: Workgroup): Memory | undefined {
    const position = this.choice === undefined ? 0 : sharedOffset(group, this.choice, 0);
    return position < 0 ? undefined : group.memories[this.first + position];
  }

  /** Calls `access` for each memory that active invocations name, with the workgroup's `places` set for it. */
  resolve(group: Workgroup, access: Access): void {
    const memory = this.sharedMemory(group);
    if (memory === undefined) return this.resolveApart(group, access);
    locate(group, this.route, memory.length, this.site);
    access(group, memory);
  }

  private resolveApart(group: Workgroup, access: Access): void {
    const { places } = group;
    selectActive(group, 0);
    follow(group, (this.choice as Route).turns, 0, this.site);
    if (places.undecided) group.undecide(this.site, 'the choice of buffer');
    const lanes = places.lanes.slice(0, places.count);
    const chosen = places.offsets.slice(0, places.count);
    // Those that name no buffer at all are the first call's strays.
    for (const position of new Set([0, ...chosen])) {
      const memory = group.memories[this.first + position] as Memory;
      const own = lanes.filter((_, k) => chosen[k] === position);
      places.lanes.set(own);
      places.offsets.fill(this.route.offset);
      places.count = own.length;
      follow(group, this.route.turns, memory.length, this.site);
      access(group, memory);
      places.strayCount = 0;
    }
  }
}

/** Does what any write at an undecided index needs. A buffer alone is then undecided, unless it is read too. */
export function scramble(group: Workgroup, memory: Memory, site: number): void {
  if (memory.space === 'workgroup') group.undecide(site, 'the index');
  else memory.scrambled = true;
}
