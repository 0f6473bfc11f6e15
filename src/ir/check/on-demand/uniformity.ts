/**
 * WGSL's uniformity analysis, on a well-formed kernel. Barriers and uniform loads need control flow and operands
 * that are the same across the workgroup, and fragment statements ones that are the same across the subgroup.
 * Each function is analysed once, into a summary that its callers use.
 */
import { withVariables } from '../../traversal/carried.js';
import { Exit, exitsOf, exitsOfBody } from '../../analysis/exits.js';
import type { Finding } from '../../finding.js';
import { type FunctionDefinition, type Global, type Kernel } from '../../kernel.js';
import type { Call, For, Id, Loop, Statement } from '../../statement.js';
import { demandOf, Level, levelOf, memoryOf } from '../../analysis/uniform.js';
import { placesOf } from '../../traversal/places.js';
import { blocksOf, operandsOf, walk } from '../../traversal/walk.js';
import { nodeOn, search, Variables, type FlowNode, type Join } from './flow.js';
import { attempt, nameOf, refuse } from '../refusal.js';

/** A statement that needs `node` to be at least this uniform. */
interface Demand {
  readonly node: FlowNode;
  readonly level: number;
  readonly statement: Statement;
}

/** A function's inputs are the control flow at its call, and then its arguments. */
interface Summary {
  readonly demands: readonly (Omit<Demand, 'node'> & { readonly input: number })[];
  readonly resultInputs: readonly number[];
  /** The least uniform value that its result depends on. */
  readonly resultSource: FlowNode | undefined;
}

/** The operands that must be the same wherever a statement is reached. Sums are each invocation's own. */
const alikeIn = (statement: Statement): Id[] =>
  statement.kind === 'tileProduct' || statement.kind === 'tileWait'
    ? placesOf(statement).flatMap(({ path }) => path.flatMap((step) => ('index' in step ? [step.index] : [])))
    : statement.kind === 'tileStore'
      ? []
      : operandsOf(statement);

class Analysis {
  readonly demands: Demand[] = [];
  readonly result = nodeOn();
  readonly values = new Map<Id, FlowNode>();
  private readonly variables = new Variables();
  private targets: { readonly break?: Join; readonly continue?: Join } = {};

  constructor(
    private readonly globals: ReadonlyMap<Id | undefined, Global>,
    private readonly summaries: ReadonlyMap<Id, Summary>,
  ) {}

  private value(id: Id): FlowNode {
    return this.values.get(id) as FlowNode;
  }

  /** Answers with the control flow at the end of the list. */
  body(body: readonly Statement[], start: FlowNode): FlowNode {
    let control = start;
    for (const statement of body) {
      control = this.statement(statement, control);
      if ((exitsOf(statement) & Exit.next) === 0) break;
    }
    return control;
  }

  private statement(statement: Statement, control: FlowNode): FlowNode {
    const { kind } = statement;
    if (kind === 'block') return this.body(statement.body, control);
    if (kind === 'loop' || kind === 'for') return this.loop(statement, control);
    const operands = [control];
    for (const id of operandsOf(statement)) operands.push(this.value(id));
    if (kind === 'if' || kind === 'switch') return this.branch(statement, control, { on: operands, statement });

    const node: FlowNode = { on: operands };
    const level = demandOf(statement);
    if (level !== undefined) {
      const alike = alikeIn(statement).map((id) => this.value(id));
      this.demands.push({ node: { on: [control, ...alike] }, level, statement });
    }
    if (kind === 'break' || kind === 'continue') this.variables.arrive(this.targets[kind] as Join);
    else if (kind === 'return') this.result.on.push(node);
    else if (kind === 'variable') this.variables.set(statement.id, node);
    else if (kind === 'call') this.call(statement, operands);
    else if (kind === 'store') {
      const { root, path } = statement.place;
      const held = this.variables.get(root);
      if (held !== undefined) this.variables.set(root, path.length === 0 ? node : nodeOn(node, held));
    } else if ('id' in statement) {
      const held = kind === 'load' ? this.variables.get(statement.place.root) : undefined;
      if (held !== undefined) operands.push(held);
      const level = levelOf(statement, this.globals.get(memoryOf(statement)));
      this.values.set(statement.id, level === undefined ? node : { on: [control], level, statement });
    }
    return control;
  }

  private call({ callee, id }: Call, inputs: readonly FlowNode[]): void {
    const { demands, resultInputs, resultSource } = this.summaries.get(callee) as Summary;
    for (const demand of demands) this.demands.push({ ...demand, node: inputs[demand.input] as FlowNode });
    const on = [0, ...resultInputs].map((input) => inputs[input] as FlowNode);
    if (id !== undefined) this.values.set(id, { on: resultSource === undefined ? on : [...on, resultSource] });
  }

  /** Runs a list aside, and brings it to the join if it runs to its end. */
  private path(body: readonly Statement[], start: FlowNode, join: Join): FlowNode {
    return this.variables.aside(() => {
      const end = this.body(body, start);
      if ((exitsOfBody(body) & Exit.next) !== 0) this.variables.arrive(join);
      return end;
    });
  }

  private branch(statement: Statement, control: FlowNode, condition: FlowNode): FlowNode {
    const { targets } = this;
    const after = this.variables.open();
    if (statement.kind === 'switch') this.targets = { ...targets, break: after };
    const on = blocksOf(statement).map((body) => this.path(body, condition, after));
    this.targets = targets;
    this.variables.resume(after);
    return exitsOf(statement) === Exit.next ? control : { on };
  }

  private loop(statement: Loop | For, control: FlowNode): FlowNode {
    const { targets, variables } = this;
    const carried = new Map<Id, FlowNode>();
    walk([statement], (inner) => {
      if (inner.kind !== 'store' || carried.has(inner.place.root)) return;
      const held = variables.get(inner.place.root);
      if (held !== undefined) carried.set(inner.place.root, nodeOn(held));
    });
    for (const [id, node] of carried) variables.set(id, node);

    const top = nodeOn(control);
    const [after, next] = [variables.open(), variables.open()];
    this.targets = { break: after, continue: next };
    let end = top;
    if (statement.kind === 'for') {
      const counter = nodeOn(top, this.value(statement.from), this.value(statement.step));
      this.values.set(statement.id, counter);
      end = { on: [counter, this.value(statement.to)], statement };
      variables.arrive(after);
    }
    end = this.path(statement.body, end, next);
    if (next.arrivals > 0)
      variables.aside(() => {
        variables.resume(next);
        if (statement.kind === 'loop') {
          end = this.body(statement.continuing, end);
          if (statement.breakIf !== undefined) {
            end = { on: [end, this.value(statement.breakIf)], statement };
            variables.arrive(after);
          }
        }
        for (const [id, node] of carried) node.on.push(variables.get(id) as FlowNode);
        top.on.push(end);
      });
    this.targets = targets;
    variables.resume(after);
    return exitsOf(statement) === Exit.next ? control : nodeOn(top, end);
  }
}

function refuseDivergence(demand: Demand, source: Statement, branch: Statement | undefined, global?: Global): never {
  const { kind } = demand.statement;
  const what =
    kind === 'barrier'
      ? 'barrier'
      : kind === 'uniformLoad'
        ? 'uniform load'
        : kind.startsWith('tile')
          ? `tile ${kind === 'tileLoad' ? 'load' : kind === 'tileStore' ? 'store' : 'product'}`
          : 'fragment operation';
  const group = demand.level === Level.workgroup ? 'workgroup' : 'subgroup';
  const cause =
    source.kind === 'builtin'
      ? source.name
      : global === undefined
        ? `${source.kind === 'atomic' ? 'an' : 'a'} ${source.kind} operation`
        : `a load from ${nameOf(global, `${global.space} memory`)}`;
  const remedy =
    group === 'subgroup'
      ? 'derive it from subgroupId, or pass it through a subgroup broadcast'
      : source.kind === 'builtin'
        ? `guard the work and not the ${what}, and do not leave early before it`
        : 'share the deciding value through a uniform load of workgroup memory';
  const subject = branch === undefined ? 'an operand' : 'a branch, a loop or an early exit on the way';
  refuse(
    `The whole ${group} must reach this ${what} alike, but ${subject} depends on ${cause}, which can differ within it: ${remedy}`,
    { kind: 'divergence', related: (branch ?? source).at },
  );
}

export function checkUniformity(written: Kernel): Finding[] {
  const kernel = withVariables(written);
  const findings: Finding[] = [];
  const globals = new Map<Id | undefined, Global>(kernel.globals.map((global) => [global.id, global]));
  const summaries = new Map<Id, Summary>();

  function summarise({ parameters, body }: Pick<FunctionDefinition, 'parameters' | 'body'>): Summary {
    const analysis = new Analysis(globals, summaries);
    const start = nodeOn();
    const inputs = new Map([[start, 0]]);
    for (const { id } of parameters) {
      const node = nodeOn();
      analysis.values.set(id, node);
      inputs.set(node, inputs.size);
    }
    analysis.body(body, start);

    const demands: Summary['demands'][number][] = [];
    const seen = [new Set<FlowNode>(), new Set<FlowNode>()];
    for (const demand of analysis.demands) {
      const { level, statement } = demand;
      let fault: [Statement, Statement | undefined] | undefined;
      search(demand.node, seen[level] as Set<FlowNode>, (node, branch) => {
        const input = inputs.get(node);
        if (input !== undefined) demands.push({ input, level, statement });
        if ((node.level ?? 0) > level) fault ??= [node.statement as Statement, branch];
      });
      attempt(findings, statement.at, () => {
        if (fault !== undefined) refuseDivergence(demand, ...fault, globals.get(memoryOf(fault[0])));
      });
    }

    const resultInputs: number[] = [];
    let resultSource: FlowNode | undefined;
    search(analysis.result, new Set(), (node) => {
      const input = inputs.get(node);
      if (input !== undefined) resultInputs.push(input);
      if ((node.level ?? 0) > (resultSource?.level ?? 0)) resultSource = { ...node, on: [] };
    });
    return { demands, resultInputs, resultSource };
  }

  for (const definition of kernel.functions) summaries.set(definition.id, summarise(definition));
  summarise({ parameters: [], body: kernel.body });
  return findings;
}
