/**
 * Text to a syntax tree, by the parser of `wesl`. That parser takes the `<` of `f(a < b) > c` for the start of a
 * template, and `--` in `a--1` for a decrement, so both are first respelt, at the same offsets; and its runs of
 * operators are grouped again afterwards. WESL's own additions to WGSL are kept, for the linker.
 */
import type { AbstractElem, AttributeElem, ExpressionElem, RefIdentElem, TypeRefElem, WeslAST } from 'wesl/core';
import { parseSrcModule, WeslParseError } from 'wesl/core';
import { regroup } from './precedence.js';
import { limits, orRefusal, type Positioned, Refusal, refuse } from '../refusal.js';
import { withoutComments, word } from './text.js';

export interface Syntax {
  readonly declarations: readonly AbstractElem[];
  readonly tree: WeslAST;
  /** The first fault. The declarations are then those that could be recovered. */
  readonly fault?: Refusal;
}

const tokens = new RegExp(String.raw`${word}|::|<<=?|<=|[=!]=|&&|\|\||--(?=\s*[^\s;)])|\S`, 'gu');
const closers: Readonly<Record<string, string>> = { '(': ')', '[': ']', '{': '}' };

const endsOperand = (token: string): boolean => token !== 'return' && /^[)\]\p{XID_Continue}]/u.test(token);

/** WGSL's template list discovery, which also sees to it that brackets match and names are legal. */
function respell(code: string): { readonly text: string; readonly lessThans: Set<number> } {
  const lessThans = new Set<number>();
  const characters = code.split('');
  const brackets: { readonly start: number; readonly symbol: string }[] = [];
  let pending: { readonly start: number; readonly depth: number }[] = [];
  const dropInner = (): void => {
    while ((pending.at(-1)?.depth ?? -1) >= brackets.length) pending.pop();
  };
  let [previous, count] = ['', 0];
  for (const { 0: symbol, index: start } of code.matchAll(tokens)) {
    if (symbol === '<' && /^[_\p{XID_Start}]/u.test(previous)) {
      lessThans.add(start);
      pending.push({ start, depth: brackets.length });
    } else if (symbol === '>' && pending.at(-1)?.depth === brackets.length)
      lessThans.delete(pending.pop()?.start ?? -1);
    else if (symbol === '&&' || symbol === '||') dropInner();
    else if (symbol === '--') [characters[start], characters[start + 1]] = [endsOperand(previous) ? '+' : ' ', ' '];
    else if (symbol.startsWith('__'))
      refuse({ start }, `'${symbol}' is not a legal name: it starts with two underscores`);
    else if (symbol.length === 1 && ')]}'.includes(symbol)) {
      dropInner();
      const open = brackets.pop() ?? refuse({ start }, `this '${symbol}' closes nothing`);
      if (closers[open.symbol] !== symbol) refuse({ start }, `expected '${closers[open.symbol]}', found '${symbol}'`);
    } else if (symbol.length === 1 && '([{'.includes(symbol)) brackets.push({ start, symbol });
    if (symbol.length === 1 && ';{:='.includes(symbol) && previous !== '>') pending = [];
    if (brackets.length > limits.brackets) refuse({ start }, `brackets nest more than ${limits.brackets} deep`);
    // No type nests this deep, so the older ones are comparisons.
    if (pending.length > limits.brackets) pending = pending.slice(-limits.typeDepth);
    if (++count > limits.tokens) refuse({ start }, `the shader has more than ${limits.tokens} tokens`);
    previous = symbol;
  }
  const open = brackets.at(-1);
  if (open !== undefined) refuse(open, `this '${open.symbol}' is never closed`);
  for (const start of lessThans) characters[start] = '>';
  return { text: characters.join(''), lessThans };
}

/** Puts back each `<`, and regroups each run of operators. The tree is ours to change. */
function repair(root: AbstractElem, lessThans: ReadonlySet<number>): void {
  const binaries = nodesIn(root).filter((node) => node.kind === 'binary-expression');
  const inner = new Set(binaries.flatMap(({ left, right }) => [left, right]));
  for (const { operator } of binaries) if (lessThans.has(operator.span[0])) operator.value = '<';
  for (const node of binaries.sort((a, b) => a.start - b.start))
    if (!inner.has(node)) Object.assign(node, regroup(node));
}

/** The parser recovers from most faults, and throws on the rest. */
function treeOf(src: string, modulePath: string): WeslAST {
  try {
    return parseSrcModule({ modulePath, debugFilePath: modulePath, src }, { keepComments: false });
  } catch (error) {
    const [first] = error instanceof WeslParseError ? error.diagnostics : [];
    if (first === undefined) throw error;
    return refuse(first, first.message);
  }
}

export function parse(source: string, modulePath = 'shader'): Syntax {
  const { code, unclosed } = withoutComments(source);
  if (unclosed !== undefined) refuse({ start: unclosed }, 'this comment never ends');
  const { text, lessThans } = respell(code);
  const tree = treeOf(text, modulePath);
  const { moduleElem, diagnostics } = tree;
  const declarations = moduleElem.decls;
  const fault = orRefusal(() => {
    const error = diagnostics.find(({ severity }) => severity === 'error');
    if (error === undefined) return repair(moduleElem, lessThans);
    const message = error.message.charAt(0).toLowerCase() + error.message.slice(1);
    refuse(error, lessThans.has(error.start) ? message.replace(/^'>'/, "'<'") : message);
  });
  return fault instanceof Refusal ? { declarations, tree, fault } : { declarations, tree };
}

/** A name, with or without template arguments. */
export type Named = RefIdentElem | TypeRefElem;

export const nameOf = (node: Named): string => (node.kind === 'ref' ? node.ident : node.name).originalName;

/** The name that a `var`, a `let`, a `const` or a parameter declares. */
export const localName = ({ name }: Pick<Extract<AbstractElem, { kind: 'var' }>, 'name'>): string =>
  name.decl.ident.originalName;

export const templateOf = (node: Named): readonly ExpressionElem[] =>
  node.kind === 'type' ? (node.templateParams ?? []) : [];

/** The spelling of a template argument such as `storage` or `rgba8unorm`. */
export const enumerantOf = (node: ExpressionElem | undefined): string | undefined =>
  node?.kind === 'ref' || node?.kind === 'type' ? nameOf(node) : undefined;

export interface Attributed extends Positioned {
  readonly attributes?: readonly AttributeElem[];
}

const attributeName = ({ attribute }: AttributeElem): string =>
  attribute.kind === '@attribute' ? attribute.name : attribute.kind.slice(1);

/** The arguments of an attribute, if the node has it. */
export function attributeOf(node: Attributed, name: string): readonly ExpressionElem[] | undefined {
  const attribute = node.attributes?.find((candidate) => attributeName(candidate) === name)?.attribute;
  return attribute?.kind === '@attribute' ? (attribute.params ?? []).map(({ expression }) => expression) : undefined;
}

export function allowAttributes(node: Attributed, ...allowed: readonly string[]): void {
  const seen = new Set<string>();
  for (const attribute of node.attributes ?? []) {
    const name = attributeName(attribute);
    if (!allowed.includes(name)) refuse(attribute, `the attribute @${name} is not valid here`);
    if (seen.has(name) && name !== 'diagnostic') refuse(attribute, `the attribute @${name} is given twice`);
    seen.add(name);
  }
}

/** Fields that lead out of a node's own text, to scopes and to the module. */
const backLinks = new Set(['ident', 'srcModule', 'typeScope', 'scope']);

/** Every node at or under `root`, in no particular order. */
export function nodesIn(root: AbstractElem): AbstractElem[] {
  const nodes: AbstractElem[] = [];
  const waiting: object[] = [root];
  for (let next = waiting.pop(); next !== undefined; next = waiting.pop()) {
    if ('kind' in next && 'start' in next) nodes.push(next as AbstractElem);
    for (const [key, child] of Object.entries(next) as [string, unknown][])
      if (typeof child === 'object' && child !== null && !backLinks.has(key) && !('originalName' in child))
        waiting.push(child);
  }
  return nodes;
}
