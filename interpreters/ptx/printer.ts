/** The state of printing one kernel, which every table of rules takes. Rules import it as a type alone. */
import type { Binding, FunctionDefinition, Kernel } from '../../src/ir/kernel.js';
import { bindingsOf } from '../../src/ir/kernel.js';
import type { Id, Place, Statement } from '../../src/ir/statement.js';
import { visit } from '../../src/ir/statement.js';
import { symbolsOf } from '../../src/ir/symbols.js';
import { gpuError } from '../../src/gpu/error.js';
import type { Type } from '../../src/types/type.js';
import type { Operand } from './code.js';
import { Code } from './code.js';
import { Flow } from './control.js';
import type { Convergence } from './convergence.js';
import { convergenceOf } from './convergence.js';
import type { Grid } from './grid.js';
import { launchedGrid, presentLanes } from './grid.js';
import { Integers } from './integers.js';
import type { Passing, Signature, Specific } from './parameters.js';
import type { Index } from './pointers.js';
import { fixedIndex, lastWord } from './pointers.js';
import { Scalars } from './scalars.js';
import { statements } from './statements.js';
import { Storage } from './storage.js';
import type { Target } from './target.js';
import type { Value } from './values.js';
import { nth } from './values.js';

/** Calls are printed in place, so a few nested functions can stand for more text than any driver could compile. */
const mostStatements = 2_000_000;

export class Printer {
  readonly code = new Code();
  readonly integers = new Integers(this.code);
  readonly scalars = new Scalars(this.code, this.integers);
  readonly values = new Map<Id, Value>();
  readonly convergence: Convergence;
  readonly storage: Storage;
  readonly flow: Flow;
  grid: Grid;
  private printed = 0;

  constructor(
    readonly kernel: Kernel,
    readonly target: Target,
    private readonly signature: Signature,
    private readonly specifics: readonly Specific[],
  ) {
    this.convergence = convergenceOf(kernel);
    this.storage = new Storage(this.code, kernel, signature);
    this.flow = new Flow(this.code, presentLanes(this), kernel.body.some(this.convergence.usesLanes));
    this.grid = launchedGrid(this);
  }

  statements(body: readonly Statement[]): void {
    this.printed += body.length;
    if (this.printed > mostStatements)
      throw gpuError(
        'limit',
        `Kernel "${this.kernel.name}" has over ${mostStatements} statements once its calls are written out. Call from a loop instead.`,
      );
    for (const statement of body) {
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

  /** A value as an index. With `array`, also whether `span` elements from there are known to lie in it. */
  index(id: Id, _array?: Place, _span = 1): Index {
    const operand = this.scalar(id);
    const known = this.integers.constant(operand);
    if (known !== undefined) return fixedIndex(known);
    return { operand, max: lastWord, multiple: 1 };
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
