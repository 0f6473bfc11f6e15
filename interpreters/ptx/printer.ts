/** The state of printing one kernel, which every table of rules takes. Rules import it as a type alone. */
import type { Binding, FunctionDefinition, Kernel } from '../../src/ir/kernel.js';
import { bindingsOf } from '../../src/ir/kernel.js';
import type { Id, Place, Statement } from '../../src/ir/statement.js';
import { visit } from '../../src/ir/statement.js';
import { symbolsOf } from '../../src/ir/symbols.js';
import { type Ranges, rangesOf } from '../../src/passes/ranges.js';
import type { Type } from '../../src/types/type.js';
import type { Operand } from './code.js';
import { Code } from './code.js';
import { Flow } from './control.js';
import type { Convergence } from './convergence.js';
import { convergenceOf } from './convergence.js';
import type { Grid } from './grid.js';
import { launchedGrid, presentLanes } from './grid.js';
import { Integers } from './integers.js';
import { alignmentOf } from './memory.js';
import type { Passing, Signature, Specific } from './parameters.js';
import type { Index } from './pointers.js';
import { fixedIndex, lastWord } from './pointers.js';
import { Scalars } from './scalars.js';
import { statements } from './statements.js';
import { Storage } from './storage.js';
import type { Target } from './target.js';
import type { Value } from './values.js';
import { nth, warpSize } from './values.js';

export class Printer {
  readonly code = new Code();
  readonly integers = new Integers(this.code);
  readonly scalars = new Scalars(this.code, this.integers);
  readonly values = new Map<Id, Value>();
  readonly convergence: Convergence;
  readonly storage: Storage;
  readonly flow: Flow;
  grid: Grid;
  private readonly ranges: Ranges;
  private current: Statement | undefined;

  constructor(
    readonly kernel: Kernel,
    readonly target: Target,
    private readonly signature: Signature,
    private readonly specifics: readonly Specific[],
  ) {
    this.ranges = rangesOf(kernel, warpSize);
    this.convergence = convergenceOf(kernel);
    this.storage = new Storage(this.code, kernel, signature);
    this.flow = new Flow(this.code, presentLanes(this), kernel.body.some(this.convergence.usesLanes));
    this.grid = launchedGrid(this);
  }

  statements(body: readonly Statement[]): void {
    for (const statement of body) {
      this.current = statement;
      const value = visit(statements, statement, this);
      if (value !== undefined && 'id' in statement && statement.id !== undefined) this.values.set(statement.id, value);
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

  /** A special register, such as `laneid`. */
  special(name: string): Operand {
    return this.code.atEntry(() => this.code.pure('b32', 'mov.u32', `%${name}`));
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
