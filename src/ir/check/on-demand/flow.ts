/**
 * The graph of WGSL's uniformity analysis, and what each local variable holds as the analysis walks a function.
 * A node is a value or a point of control, and is as uniform as the least uniform node that it depends on.
 */
import type { Id, Statement } from '../../statement.js';

export interface FlowNode {
  readonly on: FlowNode[];
  /** The branch that this point of control lies under, or the statement that makes a value vary. */
  readonly statement?: Statement;
  /** The uniformity level of a value that does not take it from its operands. */
  readonly level?: number;
}

export const nodeOn = (...on: FlowNode[]): FlowNode => ({ on });

/** A point where paths meet. It holds a node for each variable that some path has changed since it was opened. */
export interface Join {
  readonly merged: Map<Id, FlowNode>;
  /** How much of the log it has seen, and how many paths have arrived. */
  seen: number;
  arrivals: number;
}

/**
 * Each change, and each undoing of one, goes to a log that only grows. A join reads just the part that it has
 * not seen, so a function with many variables and many jumps still takes time in proportion to its size.
 */
export class Variables {
  private readonly current = new Map<Id, FlowNode>();
  private readonly log: { readonly id: Id; readonly before: FlowNode }[] = [];
  /** The changes that are in force. */
  private readonly trail: Variables['log'] = [];

  get(id: Id): FlowNode | undefined {
    return this.current.get(id);
  }

  set(id: Id, node: FlowNode): void {
    const change = { id, before: this.current.get(id) ?? node };
    this.log.push(change);
    this.trail.push(change);
    this.current.set(id, node);
  }

  /** Runs one path, and then forgets what it changed. */
  aside<A>(path: () => A): A {
    const mark = this.trail.length;
    const result = path();
    for (const { id, before } of this.trail.splice(mark).reverse()) {
      this.log.push({ id, before: this.current.get(id) as FlowNode });
      this.current.set(id, before);
    }
    return result;
  }

  open(): Join {
    return { merged: new Map(), seen: this.log.length, arrivals: 0 };
  }

  /** Brings the current path to a join. */
  arrive(join: Join): void {
    for (const { id, before } of this.log.slice(join.seen)) {
      let node = join.merged.get(id);
      // Earlier paths arrived with the value from before the first change.
      if (node === undefined) join.merged.set(id, (node = join.arrivals > 0 ? nodeOn(before) : nodeOn()));
      node.on.push(this.current.get(id) as FlowNode);
    }
    join.seen = this.log.length;
    join.arrivals++;
  }

  /** Carries on from a join. */
  resume({ merged }: Join): void {
    for (const [id, node] of merged) this.set(id, node);
  }
}

/** Visits the nodes that `start` depends on and that are not yet `seen`, with the first branch on the way to each. */
export function search(start: FlowNode, seen: Set<FlowNode>, each: (node: FlowNode, branch?: Statement) => void): void {
  const queue: [FlowNode, Statement | undefined][] = [[start, undefined]];
  for (const [node, branch] of queue) {
    if (seen.has(node)) continue;
    seen.add(node);
    each(node, branch);
    for (const next of node.on) queue.push([next, branch ?? node.statement]);
  }
}
