/** What the nodes of a function stand for, from its declarations, its arguments and its closure. What is not sure is unknown. */
import type { AnyNode, CallExpression, Identifier } from 'acorn';
import type { Callee } from '../../src/free/trace.js';
import { Elements } from '../../src/gpu/arrays/elements.js';
import { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import { array, define, elements, forRange, fold, make, variable } from '../../src/index.js';
import { signatures } from '../../src/ir/operations/operators.js';
import { isExp } from '../../src/shader/expressions/exp.js';
import { Reference } from '../../src/shader/statements/ref.js';
import type { Term } from '../../src/shader/term.js';
import { isGenerator, isModule, memberOf, scopesOf } from './closure.js';
import { bare, isFunction, nameOf, Syntax } from './syntax.js';

/**
 * An `expression`, which may be a reference too, is one in every build. An `argument` is one in this build, and may be
 * absent or a number in another, so that JavaScript may rightly test it.
 */
export type Kind = 'expression' | 'argument' | 'bindings' | 'buffer' | 'elements' | 'generator' | 'steps' | undefined;

const givesExpression = (method: string): boolean =>
  Object.hasOwn(signatures, method) || /^(?:at|to|swizzle|offset|wide|byte|short|field|magnitude)$/.test(method);

export const isOnDevice = (kind: Kind): boolean => kind === 'expression' || kind === 'argument';

const isBuiltin = (term: Term): boolean => (term.kind === 'member' ? term.of : term).kind === 'builtin';

function kindOfValue(value: unknown): Kind {
  if (isGenerator(value)) return 'generator';
  if (isExp(value) || value instanceof Reference) return 'argument';
  return value instanceof DeviceBuffer ? 'buffer' : value instanceof Elements ? 'elements' : undefined;
}

export class Meaning extends Syntax {
  private closure: ReturnType<typeof scopesOf> | undefined;
  private readonly kinds = new Map<AnyNode, Kind>();

  constructor(
    private readonly source: Callee,
    private readonly given: readonly Kind[],
  ) {
    super(String(source));
  }

  /** The value of a variable of the closure, or of a member of one. */
  outer(given: AnyNode): unknown {
    const node = bare(given);
    if (node.type === 'MemberExpression')
      return node.computed ? undefined : memberOf(this.outer(node.object), nameOf(node));
    if (node.type !== 'Identifier' || this.assigned.has(node.name) || this.declarationOf(node)) return undefined;
    return (this.closure ??= scopesOf(this.source)).find((scope) => Object.hasOwn(scope, node.name))?.[node.name];
  }

  kindOf(node: AnyNode): Kind {
    // A node is unknown while it is worked out, which ends a declaration that names itself.
    if (!this.kinds.has(node)) this.kinds.set(node, undefined).set(node, this.workedOut(bare(node)));
    return this.kinds.get(node);
  }

  private workedOut(node: AnyNode): Kind {
    if (isFunction(node)) return node.generator && !node.async ? 'generator' : undefined;
    if (node.type === 'CallExpression') return this.resultOf(node);
    if (node.type === 'YieldExpression')
      return node.argument?.type === 'CallExpression' ? this.yieldedBy(node.argument) : undefined;
    if (node.type === 'MemberExpression') {
      const owner = this.kindOf(node.object);
      if (owner === 'bindings' && nameOf(node) !== '') return 'argument';
      return isOnDevice(owner) && /^[xyzw]$/.test(nameOf(node)) ? owner : this.kindOfOuter(node);
    }
    if (node.type !== 'Identifier' || this.assigned.has(node.name)) return undefined;
    const declaration = this.declarationOf(node);
    return declaration === undefined ? this.kindOfOuter(node) : this.declaredAs(declaration);
  }

  /** A built-in that a module names, as in `const i = globalId.x`, is there in every build. */
  private kindOfOuter(node: AnyNode): Kind {
    const value = this.outer(node);
    const root = nameOf(node.type === 'MemberExpression' ? node.object : node);
    const isOfModule = this.closure?.slice(0, -1).every((scope) => !Object.hasOwn(scope, root)) === true;
    const isFixed = isOfModule && (node.type !== 'MemberExpression' || isModule(this.outer(node.object)));
    return isFixed && isExp(value) && isBuiltin(value.term) ? 'expression' : kindOfValue(value);
  }

  private declaredAs(name: Identifier): Kind {
    const [parent, pattern, owner] = this.around(name);
    if (parent?.type === 'VariableDeclarator') return parent.init ? this.kindOf(parent.init) : undefined;
    if (isFunction(parent)) return parent.id === name ? this.kindOf(parent) : this.parameterOf(parent, name);
    return pattern?.type === 'ObjectPattern' && isFunction(owner) && this.parameterOf(owner, pattern) === 'bindings'
      ? 'argument'
      : undefined;
  }

  private parameterOf(owner: AnyNode & { params: AnyNode[] }, parameter: AnyNode): Kind {
    const [call, index] = [this.parentOf(owner), owner.params.indexOf(parameter)];
    if (call === undefined) return this.given[index];
    if (call.type !== 'CallExpression') return undefined;
    const method = bare(call.callee);
    if (method.type === 'MemberExpression' && nameOf(method) === 'update' && index === 0)
      return isOnDevice(this.kindOf(method.object)) ? 'expression' : undefined;
    const callee = this.outer(call.callee);
    if (callee === fold && index === 0) return call.arguments[1] && this.kindOf(call.arguments[1]);
    return (callee === forRange && index === 0) || (callee === fold && index === 1) ? 'expression' : undefined;
  }

  private resultOf(call: CallExpression): Kind {
    const [callee, method] = [bare(call.callee), nameOf(call.callee)];
    const owner = callee.type === 'MemberExpression' ? this.kindOf(callee.object) : undefined;
    if (isOnDevice(owner)) return givesExpression(method) ? 'expression' : undefined;
    if (owner === 'elements') return /^(?:map|zip)$/.test(method) ? owner : undefined;
    if (this.kindOf(callee) === 'generator') return 'steps';
    const value = this.outer(callee);
    return value === make ? 'expression' : value === elements ? 'elements' : undefined;
  }

  private yieldedBy(call: CallExpression): Kind {
    const [callee, method] = [bare(call.callee), nameOf(call.callee)];
    if (this.outer(callee) === define || this.outer(callee) === variable) return 'expression';
    const [first, second] = call.arguments;
    if (this.outer(callee) === fold) return second && this.kindOf(second) === 'expression' ? 'expression' : undefined;
    if (callee.type !== 'MemberExpression') return undefined;
    if (method === 'load' && isOnDevice(this.kindOf(callee.object))) return 'expression';
    const isOfArray = first?.type === 'CallExpression' && this.outer(first.callee) === array;
    return isOfArray && /^(?:buffer|zeros|fromBytes)$/.test(method) ? 'buffer' : undefined;
  }
}
