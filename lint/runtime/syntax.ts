/** A function's syntax tree, with each node's parent and each name's declaration. */
import { type AnyNode, type Function as FunctionNode, type Identifier, parseExpressionAt } from 'acorn';

export const isFunction = (node: AnyNode | undefined): node is AnyNode & FunctionNode =>
  node !== undefined && node.type.includes('Function');

const isNode = (value: unknown): value is AnyNode => typeof (value as AnyNode | null | undefined)?.type === 'string';

/** A node without what compilers put round it: `(0, module.name)` and `__name(f, 'f')`. */
export function bare(node: AnyNode): AnyNode {
  if (node.type === 'SequenceExpression') return bare(node.expressions.at(-1) as AnyNode);
  const isNaming = node.type === 'CallExpression' && nameOf(node.callee) === '__name';
  return isNaming ? (node.arguments[0] ?? node) : node;
}

/** A variable's name or a member's, and otherwise the empty string. */
export function nameOf(given: AnyNode): string {
  const node = bare(given);
  if (node.type === 'MemberExpression') return node.computed ? '' : nameOf(node.property);
  return node.type === 'Identifier' ? node.name : '';
}

/** The names that a pattern binds. */
function namesIn(pattern: AnyNode | null | undefined): Identifier[] {
  if (pattern?.type === 'Identifier') return [pattern];
  if (pattern?.type === 'ObjectPattern') return pattern.properties.flatMap(namesIn);
  if (pattern?.type === 'ArrayPattern') return pattern.elements.flatMap(namesIn);
  if (pattern?.type === 'Property') return namesIn(pattern.value);
  if (pattern?.type === 'AssignmentPattern') return namesIn(pattern.left);
  return pattern?.type === 'RestElement' ? namesIn(pattern.argument) : [];
}

export class Syntax {
  /** In the order of the text. There are none for a native function, a method, or syntax that the parser lacks. */
  readonly nodes: AnyNode[] = [];
  /** The names that the text assigns anywhere, whose values are therefore not known. */
  readonly assigned = new Set<string>();
  private readonly parents = new Map<AnyNode, AnyNode>();
  private readonly scopes = new Map<AnyNode | undefined, Identifier[]>();

  constructor(text: string) {
    try {
      const options = { ecmaVersion: 'latest', allowImportExportEverywhere: true, checkPrivateFields: false } as const;
      this.visit(parseExpressionAt(text, 0, options));
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
    }
    if (!isFunction(this.nodes[0])) this.nodes.length = 0;
  }

  parentOf(node: AnyNode): AnyNode | undefined {
    return this.parents.get(node);
  }

  /** The nodes round this one, the innermost first. */
  around(node: AnyNode): AnyNode[] {
    const parent = this.parentOf(node);
    return parent === undefined ? [] : [parent, ...this.around(parent)];
  }

  inside(outer: AnyNode): AnyNode[] {
    return this.nodes.filter((node) => node !== outer && node.start >= outer.start && node.end <= outer.end);
  }

  /** Where the text declares a name, if it does. */
  declarationOf(use: Identifier): Identifier | undefined {
    return this.around(use)
      .flatMap((scope) => this.scopes.get(scope) ?? [])
      .find(({ name }) => name === use.name);
  }

  /** Whether nothing takes a node's value. */
  isDropped(node: AnyNode): boolean {
    const parent = this.parentOf(node);
    if (parent?.type === 'SequenceExpression') return parent.expressions.at(-1) !== node || this.isDropped(parent);
    if (parent?.type === 'LogicalExpression') return parent.right === node && this.isDropped(parent);
    if (parent?.type === 'ConditionalExpression') return parent.test !== node && this.isDropped(parent);
    if (parent?.type === 'ChainExpression' || parent?.type === 'AwaitExpression') return this.isDropped(parent);
    if (parent?.type !== 'ArrowFunctionExpression' || parent.body !== node)
      return parent?.type === 'ExpressionStatement';
    const call = this.parentOf(parent);
    return call?.type === 'CallExpression' && this.isForEach(call);
  }

  /** Whether a node calls a `forEach` or a `map` for its effects alone. */
  isForEach(node: AnyNode): boolean {
    return node.type === 'CallExpression' && /^(?:forEach|map)$/.test(nameOf(node.callee)) && this.isDropped(node);
  }

  private visit(node: AnyNode): void {
    this.nodes.push(node);
    this.note(node);
    for (const child of Object.values(node).flat().filter(isNode)) {
      this.parents.set(child, node);
      this.visit(child);
    }
  }

  private note(node: AnyNode): void {
    const declare = (scope: AnyNode | undefined, patterns: readonly (AnyNode | null | undefined)[]): unknown =>
      this.scopes.set(scope, [...(this.scopes.get(scope) ?? []), ...patterns.flatMap(namesIn)]);
    const block = (): AnyNode | undefined => this.around(node).find(({ type }) => /^(?:Block|For|SwitchS)/.test(type));
    if (isFunction(node)) declare(node, node.params);
    if (node.type === 'FunctionExpression' || node.type === 'ClassExpression') declare(node, [node.id]);
    if (node.type === 'FunctionDeclaration' || node.type === 'ClassDeclaration') declare(block(), [node.id]);
    if (node.type === 'CatchClause') declare(node, [node.param]);
    if (node.type === 'VariableDeclaration') {
      const patterns = node.declarations.map(({ id }) => id);
      declare(node.kind === 'var' ? this.around(node).find(isFunction) : block(), patterns);
      if (node.kind === 'var') for (const { name } of patterns.flatMap(namesIn)) this.assigned.add(name);
    }
    if (node.type === 'AssignmentExpression' || node.type === 'ForOfStatement' || node.type === 'ForInStatement')
      for (const { name } of namesIn(node.left)) this.assigned.add(name);
  }
}
