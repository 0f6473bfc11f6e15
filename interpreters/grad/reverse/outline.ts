/** Where each statement of a structured kernel stands, and how many passes each loop makes. */
import type { Kernel } from '../../../src/index.js';
import { blocksOf, Emitter, type Id, mapBlocks, type Statement, symbolsOf } from '../../ir/index.js';
import { isExit, isLoop } from '../prepare/structure.js';

export type Block = readonly Statement[];

export class Outline {
  readonly kernel: Kernel;
  /** For each loop, a u32 of the block that holds it: the number of its passes, counting the one that leaves it. */
  readonly passes = new Map<Statement, Id>();
  readonly blockOf = new Map<Statement, Block>();
  readonly ownerOf = new Map<Block, Statement>();
  /** The block in which each value or variable is defined. A counter's is its loop's body. */
  readonly homeOf = new Map<Id, Block>();
  /** The declaration of each local variable, and every store to it. */
  readonly writersOf = new Map<Id, Statement[]>();

  constructor(kernel: Kernel) {
    const emit = new Emitter(kernel);
    for (const [id, type] of symbolsOf(kernel).types) emit.declare(id, type);
    this.kernel = { ...kernel, body: this.counted(emit, kernel.body) };
    this.survey(this.kernel.body);
  }

  private counted(emit: Emitter, body: Block): Block {
    return emit.block(() => {
      for (const original of body) {
        emit.at = original.at;
        const statement = mapBlocks(original, (block) => this.counted(emit, block));
        if (!isLoop(statement)) emit.push(statement);
        else if (statement.kind === 'for' && emit.constantOf(statement.step) === 1 && !isExit(statement.body.at(-1))) {
          const { from, to } = statement;
          this.passes.set(statement, emit.bitcast('u32', emit.apply('sub', emit.apply('max', from, to), from)));
          emit.push(statement);
        } else {
          const passes = emit.variable('u32', undefined, 'passes');
          const count = emit.block(() => emit.store(passes, emit.apply('add', emit.load(passes), emit.u32(1))));
          const loop = { ...statement, body: [...count, ...statement.body] };
          emit.push(loop);
          this.passes.set(loop, emit.load(passes));
        }
      }
    });
  }

  private survey(block: Block): void {
    for (const statement of block) {
      this.blockOf.set(statement, block);
      if ('id' in statement && statement.id !== undefined)
        this.homeOf.set(statement.id, statement.kind === 'for' ? statement.body : block);
      if (statement.kind === 'variable') this.writersOf.set(statement.id, [statement]);
      if (statement.kind === 'store') this.writersOf.get(statement.place.root)?.push(statement);
      for (const inner of blocksOf(statement)) {
        this.ownerOf.set(inner, statement);
        this.survey(inner);
      }
    }
  }

  definitionOf(id: Id): Statement {
    return symbolsOf(this.kernel).definitions.get(id) as Statement;
  }

  /** Whether the first block is the second, or lies inside it. */
  isWithin(inner: Block | undefined, outer: Block): boolean {
    return (
      inner !== undefined &&
      (inner === outer || this.isWithin(this.blockOf.get(this.ownerOf.get(inner) as Statement), outer))
    );
  }

  /** Whether an invocation may run the block more than once. */
  repeats(block: Block): boolean {
    const owner = this.ownerOf.get(block);
    return owner !== undefined && (isLoop(owner) || this.repeats(this.blockOf.get(owner) as Block));
  }
}
