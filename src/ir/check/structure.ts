/**
 * Checks what does not depend on a device or on uniformity: declarations, scopes, types, jumps and nesting.
 * It is the one walk that may meet a malformed kernel, so it bounds its own depth and trusts no id.
 */
import { sameType } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import { caughtBy, Exit, exitsOf, exitsOfBody } from '../analysis/exits.js';
import { type Finding, showFinding } from '../finding.js';
import { invocationsOf, type Declared, type FunctionDefinition, type Kernel } from '../kernel.js';
import { visit, type Id, type Statement } from '../statement.js';
import { blocksOf, carriedBy, rootType } from '../traversal/walk.js';
import type * as Analyses from './on-demand/analyses.js';
import { checkGlobal } from './globals.js';
import { attempt, expectCount, expectType, nameOf, record, refuse } from './refusal.js';
import { Scope, type Region } from './scope.js';
import { mayDemand } from './screening.js';
import { commonRules, type TypingRules } from './statements.js';
import { checkValueType } from './types.js';

/**
 * Dawn stops at 127 levels, and counts both a statement and its block, and a case or a `continuing` as well.
 * The rest is kept for the loops and branches that lowering adds.
 */
const deepestNesting = 110;
const nestingCost: Partial<Record<Statement['kind'], number>> = { block: 1, if: 2, for: 2, loop: 2, switch: 3 };
const deepestCall = 64;

interface Position {
  readonly depth: number;
  /** The jumps that are allowed here. */
  readonly jumps: number;
  readonly owner: FunctionDefinition | undefined;
}

const misplaced = {
  break: 'A break must be inside a loop or a switch of its own function',
  continue: 'A continue must be inside a loop of its own function',
  return: 'A return must be inside a function or the entry point',
};

class Structure {
  readonly findings: Finding[] = [];
  readonly #callDepths = new Map<Id | undefined, number>();
  /** Once true, no walk that follows the nesting is safe. */
  #tooDeep = false;

  isDemanding = false;

  constructor(
    readonly scope: Scope,
    private readonly rules: Partial<TypingRules>,
  ) {}

  /** Runs `inside` in a region of its own. */
  #region(inside: () => void): void {
    const outer = this.scope.region;
    const inner: Region = { open: true };
    this.scope.region = inner;
    inside();
    inner.open = false;
    this.scope.region = outer;
  }

  #define(role: 'value' | 'variable', declared: Declared & { readonly type?: Type }, isUsable = true): void {
    let usable: Type | undefined;
    try {
      if (declared.type !== undefined) checkValueType(declared.type);
      if (isUsable) usable = declared.type;
    } finally {
      this.scope.define(role, declared, usable);
    }
  }

  #flow(statement: Statement, { jumps, owner }: Position): void {
    const { kind } = statement;
    if (kind === 'call') {
      const depth = (this.#callDepths.get(statement.callee) ?? 0) + 1;
      if (depth === deepestCall + 1) refuse(`Calls nest more than ${deepestCall} deep: merge some functions`);
      this.#callDepths.set(owner?.id, Math.max(depth, this.#callDepths.get(owner?.id) ?? 0));
    }
    if (kind !== 'break' && kind !== 'continue' && kind !== 'return') return;
    if ((jumps & Exit[kind]) === 0) refuse(`${misplaced[kind]}, and cannot leave a loop's continuing block`);
    if (kind !== 'return') return;
    const result = owner?.result;
    if ((result === undefined) !== (statement.value === undefined))
      refuse(result === undefined ? 'Only a function with a result returns a value' : 'This return needs a value');
    if (result !== undefined) expectType('The result', this.scope.typeOf(statement.value as Id), result);
  }

  #statement(statement: Statement, position: Position): void {
    const declared = 'type' in statement ? statement.type : undefined;
    const hasRule = statement.kind in this.rules;
    try {
      this.isDemanding ||= !hasRule || mayDemand(statement);
      if (declared !== undefined) checkValueType(declared);
      const type = hasRule ? visit(this.rules as TypingRules, statement, this.scope) : undefined;
      if (type !== undefined && declared !== undefined && !sameType(type, declared))
        expectType(`The type of this ${statement.kind}`, declared, type);
      this.#flow(statement, position);
    } catch (thrown) {
      record(this.findings, thrown, statement.at);
    }
    // Even a refused statement defines its id, so that one fault gives one finding.
    try {
      const cost = nestingCost[statement.kind];
      if (cost !== undefined) this.#blocks(statement, { ...position, depth: position.depth + cost });
      else if ('id' in statement && statement.id !== undefined) {
        const isUsable = statement.kind !== 'atomic' || statement.op !== 'store';
        this.#define(statement.kind === 'variable' ? 'variable' : 'value', statement as Declared, isUsable);
      }
    } catch (thrown) {
      record(this.findings, thrown, statement.at);
    }
  }

  #body(body: readonly Statement[], position: Position): void {
    for (const statement of body) this.#statement(statement, position);
  }

  #blocks(statement: Statement, position: Position): void {
    if (position.depth > deepestNesting) {
      this.#tooDeep = true;
      refuse(`Blocks nest too deep (the limit is ${deepestNesting / 2} branches or loops): move some into a function`);
    }
    const { kind, at } = statement;
    const inner = { ...position, jumps: position.jumps | caughtBy(statement) };
    const carried = carriedBy(statement);
    const define = (value: Declared): void => attempt(this.findings, at, () => this.#define('value', { ...value, at }));
    (kind === 'loop' ? [statement.body] : blocksOf(statement)).forEach((body, arm) =>
      this.#region(() => {
        if (kind === 'for') [statement, ...carried].forEach(define);
        this.#body(body, inner);
        for (const value of carried) {
          const given = 'next' in value ? value.next : arm === 0 ? value.then : value.otherwise;
          attempt(this.findings, at, () => expectType('A carried value', this.scope.typeOf(given), value.type));
        }
      }),
    );
    for (const value of carried) define('result' in value ? { ...value, id: value.result } : value);
    if (kind !== 'loop') return;
    const { continuing, breakIf } = statement;
    this.#region(() => {
      this.#body(continuing, { ...position, depth: position.depth + 1, jumps: 0 });
      if (breakIf !== undefined)
        attempt(this.findings, at, () => expectType('A condition', this.scope.typeOf(breakIf), 'bool'));
    });
    if (!this.#tooDeep && exitsOf(statement) === 0) refuse('This loop has no exit: give it a break or a return');
  }

  function(owner: FunctionDefinition): void {
    const { parameters, result, body, at } = owner;
    this.#region(() => {
      for (const parameter of parameters) attempt(this.findings, at, () => this.#define('value', parameter));
      this.#body(body, { depth: 0, jumps: Exit.return, owner });
    });
    attempt(this.findings, at, () => {
      this.scope.define('function', owner);
      if (result !== undefined && !this.#tooDeep && (exitsOfBody(body) & Exit.next) !== 0)
        refuse(`${nameOf(owner, 'A function')} can reach its end without a result: return one on every path`);
    });
  }

  entry({ body }: Kernel): void {
    this.#region(() => this.#body(body, { depth: 0, jumps: Exit.return, owner: undefined }));
  }
}

export interface Checked {
  readonly findings: readonly Finding[];
  /** The globals that some statement names. */
  readonly used: ReadonlySet<Id>;
  /** Whether the kernel needs the analyses, or a rule that was not given. */
  readonly isDemanding: boolean;
}

export function checkStructure(kernel: Kernel, analyses?: typeof Analyses): Checked {
  const structure = new Structure(new Scope(invocationsOf(kernel)), analyses?.allRules ?? commonRules);
  const { findings, scope } = structure;
  const { workgroup, hints, globals, functions } = kernel;
  if (analyses === undefined && globals.some(({ space }) => space === 'texture'))
    return { findings, used: scope.used, isDemanding: true };
  attempt(findings, kernel.at, () => {
    for (const size of workgroup) expectCount("A workgroup's size", size, 1, 65535);
    expectCount('The hint maxRegisters', hints?.maxRegisters ?? 1, 1, 255);
    expectCount('The hint minWorkgroups', hints?.minWorkgroups ?? 1, 1, 1024);
    expectCount('The hint cluster', hints?.cluster ?? 1, 1, 4);
    if (!Array.isArray(hints?.early ?? [])) refuse('The hint early must be an array');
  });
  const taken = new Map<string | number, string>();
  for (const global of globals)
    attempt(findings, global.at ?? kernel.at, () => {
      checkGlobal(global, taken, analyses?.checkTexture);
      scope.define('global', global, rootType(global));
    });
  for (const { result, parameters, at } of functions)
    attempt(findings, at ?? kernel.at, () => {
      expectCount('The number of parameters', parameters.length, 0, 240);
      for (const { type } of parameters) checkValueType(type);
      if (result !== undefined) checkValueType(result);
    });
  // Statements are judged against the declarations, so those must be sound first.
  if (findings.length > 0) return { findings, used: scope.used, isDemanding: false };

  for (const definition of functions) structure.function(definition);
  structure.entry(kernel);
  const slips = (kernel.slips ?? []).map((slip): Finding => ({ ...slip, kind: 'invalid' }));
  const cause = slips[0] === undefined ? ': is a yield* missing before its store?' : `. ${showFinding(slips[0])}`;
  if (findings.length === 0)
    for (const global of globals)
      if ('access' in global && global.access === 'write' && !('unwritten' in global) && !scope.written.has(global.id))
        attempt(findings, global.at ?? kernel.at, () =>
          refuse(`No statement writes the output '${global.name}'${cause}`, {
            buffer: global.name,
          }),
        );
  const isDemanding = structure.isDemanding || kernel.waitsOnWorkgroups === true;
  return { findings: findings.length > 0 ? findings : slips, used: scope.used, isDemanding };
}
