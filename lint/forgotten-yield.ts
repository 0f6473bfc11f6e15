/**
 * A `Shader` or a `Gpu` program does nothing until it is yielded with `yield*`, and TypeScript lets a statement
 * drop one in silence. This rule finds such statements by their type.
 */
import type { Rule } from 'eslint';
import type { Node, Program, Type, TypeReference } from 'typescript';

/** What typescript-eslint's parser adds when it has type information. */
interface Services {
  readonly program?: Program | null;
  readonly esTreeNodeToTSNodeMap: { get(node: unknown): Node };
}

const ourFile = /\/src\/free\/free\.(d\.)?ts$/;
/** Dropping one of these drops the programs inside it. */
const holders = new Set(['Generator', 'Array', 'ReadonlyArray']);

function holdsProgram(type: Type, program: Program, isInside = false): boolean {
  if (type.isUnionOrIntersection()) return type.types.some((member) => holdsProgram(member, program, isInside));
  const symbol = type.getSymbol();
  if (symbol?.name === 'Free')
    return symbol.declarations?.some((declaration) => ourFile.test(declaration.getSourceFile().fileName)) ?? false;
  if (isInside || !holders.has(symbol?.name ?? '')) return false;
  const [element] = program.getTypeChecker().getTypeArguments(type as TypeReference);
  return element !== undefined && holdsProgram(element, program, true);
}

function isInGenerator(node: Rule.Node | null): boolean {
  for (let outer = node; outer !== null; outer = outer.parent)
    if ('generator' in outer) return outer.generator === true;
  return false;
}

export const forgottenYield: Rule.RuleModule = {
  meta: {
    type: 'problem',
    docs: { description: 'Require `yield*` before a Shader or a Gpu program that would otherwise be dropped' },
    fixable: 'code',
    hasSuggestions: true,
    schema: [],
    messages: {
      dropped: 'This program is built and then dropped, so it never runs: put `yield*` before it.',
      bare: 'A program is yielded with `yield*`, not `yield`.',
      insert: 'Add `yield*`.',
    },
  },
  create(context) {
    const { program, esTreeNodeToTSNodeMap: nodes } = context.sourceCode.parserServices as Services;
    if (program === undefined || program === null)
      throw new Error(
        "isokernel/forgotten-yield needs type information: use typescript-eslint's parser with `parserOptions.projectService`.",
      );
    const typeOf = (node: unknown): Type => program.getTypeChecker().getTypeAtLocation(nodes.get(node));
    return {
      ExpressionStatement(statement) {
        const { expression } = statement;
        if (expression.type === 'AssignmentExpression' || expression.type === 'YieldExpression') return;
        const type = typeOf(expression);
        if (!holdsProgram(type, program)) return;
        const canYield = isInGenerator(statement) && !type.isUnion() && !program.getTypeChecker().isArrayType(type);
        const fix = (fixer: Rule.RuleFixer): Rule.Fix => fixer.insertTextBefore(statement, 'yield* ');
        context.report({
          node: expression,
          messageId: 'dropped',
          suggest: canYield ? [{ messageId: 'insert', fix }] : [],
        });
      },
      YieldExpression(node) {
        if (node.delegate || !holdsProgram(typeOf(node.argument ?? node), program)) return;
        const keyword = context.sourceCode.getFirstToken(node);
        context.report({ node, messageId: 'bare', fix: (fixer) => keyword && fixer.insertTextAfter(keyword, '*') });
      },
    };
  },
};
