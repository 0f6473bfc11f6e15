/** The slow path of an instruction: gives each active invocation's result its shadow value. */
import { isWide } from '../../bounds/widenings.js';
import { Estimate, type Shadows } from '../../machine/shadows.js';
import type { Registers, View } from '../../machine/registers.js';
import type { Workgroup } from '../../machine/workgroup.js';
import type { Operation } from './operation.js';

/** Reads one register lane by lane, having looked up once where and how it is kept. */
class Reader {
  private readonly estimate = new Estimate();
  private readonly floats: Float32Array | undefined;
  private readonly ints: Int32Array;
  private readonly unsigned: boolean;
  private readonly shadows: Shadows | undefined;
  private readonly start: number;
  private readonly spread: number;

  constructor(registers: Registers, slot: number, view: View) {
    this.floats = view === 'floats' ? registers.floats : undefined;
    this.ints = registers.ints;
    this.unsigned = view === 'words';
    this.shadows = registers.hasShadows(slot) ? registers.shadows : undefined;
    this.start = registers.start(slot);
    this.spread = registers.spread(slot);
  }

  at(lane: number): Estimate {
    const { estimate, floats, shadows } = this;
    const cell = this.start + (lane & this.spread);
    if (floats !== undefined) estimate.set(floats[cell] as number);
    else estimate.set(this.unsigned ? (this.ints[cell] as number) >>> 0 : (this.ints[cell] as number));
    if (shadows !== undefined) shadows.read(cell, estimate);
    return estimate;
  }
}

/** The result's own shadow value, if it has one, is replaced. */
export function annotate(
  group: Workgroup,
  operation: Operation,
  site: number,
  to: number,
  a: number,
  b: number,
  c: number,
): void {
  const { registers, lanes } = group;
  const { views } = operation;
  const { bounded } = group.dispatch;
  const first = new Reader(registers, a, views[0]);
  const second = new Reader(registers, b, views[1]);
  const third = new Reader(registers, c, views[2]);
  const spread = registers.spread(to);
  const start = registers.open(to, spread);
  const result = new Reader(registers, to, views[3]);
  const count = spread === 0 ? 1 : lanes.count;
  let shadows: Shadows | undefined;
  for (let k = 0; k < count; k++) {
    const lane = lanes.list[k] as number;
    const out = result.at(lane);
    const x = first.at(lane);
    const y = second.at(lane);
    const z = third.at(lane);
    const wasNarrow = bounded && !isWide(x) && !isWide(y) && !isWide(z);
    const wasSettled = x.shadow >= 0 && y.shadow >= 0 && z.shadow >= 0;
    operation.annotate(group.dispatch, site, out, x, y, z);
    if (out.shadow < 0 ? bounded && wasSettled : wasNarrow && isWide(out))
      group.dispatch.report.widenings.add(site, out);
    if (out.shadow !== 0 || out.terms !== 0) (shadows ??= registers.annotate(to)).write(start + (lane & spread), out);
  }
}
