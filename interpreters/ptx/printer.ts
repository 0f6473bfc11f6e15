/** The state of printing one kernel, which every table of rules takes. */
import { type Binding, bindingsOf, type FunctionDefinition, invocationsOf, type Kernel } from '../../src/ir/kernel.js';
import { warpSize } from '../../src/ir/operations/tiles.js';
import { type Id, type Place, type Statement, type StatementTable, visit } from '../../src/ir/statement.js';
import { symbolsOf } from '../../src/ir/analysis/symbols.js';
import { type Ranges, rangesOf } from '../../src/passes/ranges.js';
import type { Type } from '../../src/types/type.js';
import type { BulkPlan } from './bulk/plan.js';
import { Rings } from './bulk/rings.js';
import { Code, type Operand } from './code.js';
import { type Convergence, convergenceOf } from './control/convergence.js';
import { Flow, wholeWarp } from './control/flow.js';
import { earlyBindings, signalAtBarrier, waitIfLate } from './early.js';
import { sumsInPlace } from './matrices/in-place.js';
import { fixedIndex, type Index, lastWord } from './memory/indices.js';
import { Integers } from './arithmetic/integers.js';
import { alignmentOf } from './memory/memory.js';
import type { Passing, Signature, Specific } from './parameters.js';
import { Scalars } from './arithmetic/scalars.js';
import { Storage } from './memory/storage.js';
import { hasWarpgroups, type Target } from './target.js';
import { choose, nth, type Value } from './values.js';

/** Which workgroup this is, and how many there are. */
interface Grid {
  readonly id: Value;
  readonly count: Value;
}

const axes = ['x', 'y', 'z'];

export class Printer {
  readonly code = new Code();
  readonly integers = new Integers(this.code);
  readonly scalars: Scalars;
  readonly values = new Map<Id, Value>();
  readonly convergence: Convergence;
  readonly storage: Storage;
  readonly flow: Flow;
  readonly inPlace: ReadonlySet<Id>;
  /** Present if the kernel has bulk copies. */
  readonly rings: Rings | undefined;
  /** For a kernel that may start early, the positions of the bindings that it reads before it waits. */
  readonly early: readonly number[] | undefined;
  grid: Grid;
  /** The condition of the store being printed, if that stands in for a branch. */
  predicate: Operand | undefined;
  private readonly ranges: Ranges;
  private current: Statement | undefined;

  constructor(
    readonly kernel: Kernel,
    readonly target: Target,
    readonly signature: Signature,
    private readonly specifics: readonly Specific[],
    private readonly rules: StatementTable<Value | undefined, [Printer]>,
    bulk?: BulkPlan,
  ) {
    this.scalars = new Scalars(this.code, this.integers, target.sm);
    this.ranges = rangesOf(kernel, warpSize);
    this.convergence = convergenceOf(kernel);
    this.early = earlyBindings(kernel, target, signature.counts !== undefined);
    this.storage = new Storage(this.code, kernel, signature, this.early !== undefined, bulk?.reserved);
    this.inPlace = this.storage.hasTiles && hasWarpgroups(target, kernel) ? sumsInPlace(kernel) : new Set();
    this.flow = new Flow(this.code, this.presentLanes(), kernel.body.some(this.convergence.usesLanes));
    const along = (name: string): Value => axes.map((axis) => this.special(`${name}.${axis}`));
    this.grid = { id: along('ctaid'), count: along('nctaid') };
    this.rings = bulk && new Rings(this, bulk);
  }

  statements(body: readonly Statement[]): void {
    for (const statement of body) {
      this.current = statement;
      waitIfLate(this, statement);
      this.rings?.perform('before', statement);
      const value = visit(this.rules, statement, this);
      if (value !== undefined && 'id' in statement && statement.id !== undefined) this.values.set(statement.id, value);
      this.rings?.perform('after', statement);
    }
  }

  /** Statements that control may skip. */
  block(body: readonly Statement[]): void {
    this.code.scoped(() => this.statements(body));
  }

  value(id: Id): Value {
    return this.values.get(id) as Value;
  }

  scalar(id: Id): Operand {
    return nth(this.value(id), 0);
  }

  typeOf(id: Id): Type {
    return symbolsOf(this.kernel).types.get(id) as Type;
  }

  functionOf(id: Id): FunctionDefinition {
    return symbolsOf(this.kernel).functions.get(id) as FunctionDefinition;
  }

  /** An operand of the statement being printed, as an index; into `array`, if that is given. */
  index(id: Id, array?: Place): Index {
    const operand = this.scalar(id);
    const known = this.integers.constant(operand);
    const inBounds = array !== undefined && this.current !== undefined && this.ranges.isWithin(id, array, this.current);
    if (known !== undefined) return { ...fixedIndex(known), inBounds };
    const { min = -1, max = lastWord, multiple = 1 } = this.ranges.of(id, this.current) ?? {};
    return { operand, max: min < 0 ? lastWord : max, multiple: alignmentOf(multiple), inBounds };
  }

  /** The kernel's own invocations wait for each other. A producer takes no part. */
  synchronise(): void {
    signalAtBarrier(this);
    this.code.emit('bar.sync', '0', ...(this.rings === undefined ? [] : [`${invocationsOf(this.kernel)}`]));
  }

  /** A special register, such as `laneid`. */
  special(name: string): Operand {
    return this.code.atEntry(() => this.code.pure('b32', 'mov.u32', `%${name}`));
  }

  localId(): Value {
    return axes.map((axis, index) => (this.kernel.workgroup[index] === 1 ? '0' : this.special(`tid.${axis}`)));
  }

  localIndex(): Operand {
    const { code, integers, kernel } = this;
    return code.atEntry(() =>
      this.localId().reduceRight((outer, id, axis) =>
        integers.add(integers.scale(outer, nth(kernel.workgroup, axis)), id),
      ),
    );
  }

  /** The lanes of this warp that exist. Only a workgroup's last warp can be short. */
  presentLanes(): Operand {
    const { code, kernel } = this;
    const spare = invocationsOf(kernel) % warpSize;
    const [full, short] = [invocationsOf(kernel) - spare, `0x${(2 ** spare - 1).toString(16)}`];
    if (spare === 0 || full === 0) return spare === 0 ? wholeWarp : short;
    return code.atEntry(() =>
      choose(code, 'u32', code.pure('pred', 'setp.lt.u32', this.localIndex(), `${full}`), wholeWarp, short),
    );
  }

  bound(id: Id): { readonly binding: Binding; readonly passing: Passing; readonly specific: Specific } {
    const bindings = bindingsOf(this.kernel);
    const position = bindings.findIndex((binding) => binding.id === id);
    return {
      binding: nth(bindings, position),
      passing: nth(this.signature.bindings, position),
      specific: this.specifics[position],
    };
  }
}
