/** What the rules ask of TypeScript's checker. */
import type { Rule } from 'eslint';
import type { Expression, Node, Program, Symbol as TypeSymbol, Type, TypeChecker, TypeReference } from 'typescript';

/** What typescript-eslint's parser adds when it has type information. */
interface Services {
  readonly program?: Program | null;
  readonly esTreeNodeToTSNodeMap: { get(node: unknown): Node };
}

export interface Types {
  readonly checker: TypeChecker;
  readonly typeOf: (node: unknown) => Type;
  /** The type that an expression's place asks for. */
  readonly expectedOf: (node: unknown) => Type | undefined;
  /** Whether it is a program, or a generator or an array of them: dropping one of those drops the programs inside it. */
  readonly holdsProgram: (type: Type) => boolean;
}

const declaredIn = (symbol: TypeSymbol | undefined, file: RegExp): boolean =>
  symbol?.declarations?.some((declaration) => file.test(declaration.getSourceFile().fileName)) ?? false;

export const isProgram = (type: Type): boolean =>
  type.getSymbol()?.name === 'Free' && declaredIn(type.getSymbol(), /\/src\/free\/free\.(d\.)?ts$/);

/** Whether it is always an `Exp` or a `Ref`. One that may be undefined can be tested on the host. */
export const isOnDevice = (type: Type): boolean =>
  type.isUnion()
    ? type.types.every(isOnDevice)
    : type.isIntersection()
      ? type.types.some(isOnDevice)
      : ['Expression', 'Reference'].includes(type.getSymbol()?.name ?? '') &&
        declaredIn(type.getSymbol(), /\/src\/shader\/\w+\/(exp-types|ref)\.(d\.)?ts$/);

/** Whether it is the type of a function whose callbacks the device may skip or repeat. */
export const isControl = (type: Type): boolean =>
  !['unroll', 'scope'].includes(type.getSymbol()?.name ?? '') &&
  declaredIn(type.getSymbol(), /\/src\/shader\/statements\/control\.(d\.)?ts$/);

const holders = new Set(['Generator', 'Array', 'ReadonlyArray']);

export function typesOf(context: Rule.RuleContext): Types {
  const { program, esTreeNodeToTSNodeMap: nodes } = context.sourceCode.parserServices as Services;
  if (program === undefined || program === null)
    throw new Error(
      `${context.id} needs type information: use typescript-eslint's parser with \`parserOptions.projectService\`.`,
    );
  const checker = program.getTypeChecker();
  function holdsProgram(type: Type, isInside = false): boolean {
    if (type.isUnionOrIntersection()) return type.types.some((member) => holdsProgram(member, isInside));
    if (isProgram(type)) return true;
    if (isInside || !holders.has(type.getSymbol()?.name ?? '')) return false;
    const [element] = checker.getTypeArguments(type as TypeReference);
    return element !== undefined && holdsProgram(element, true);
  }
  return {
    checker,
    typeOf: (node) => checker.getTypeAtLocation(nodes.get(node)),
    expectedOf: (node) => checker.getContextualType(nodes.get(node) as Expression),
    holdsProgram,
  };
}

export type FunctionNode = Extract<Rule.Node, { params: unknown }>;

/** The innermost function around a node. */
export function functionAround(node: Rule.Node): FunctionNode | undefined {
  for (let outer = node.parent; outer !== null; outer = outer.parent) if ('params' in outer) return outer;
  return undefined;
}

/** Whether a call is of a method with that name. */
export const callsMethod = (node: Rule.Node | null, ...names: string[]): boolean =>
  node?.type === 'CallExpression' &&
  node.callee.type === 'MemberExpression' &&
  node.callee.property.type === 'Identifier' &&
  names.includes(node.callee.property.name);
