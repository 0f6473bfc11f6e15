/**
 * A `Shader` or a `Gpu` program does nothing until it is yielded with `yield*`, and TypeScript lets a statement
 * drop one in silence. This rule finds such statements by their type.
 */
import type { Rule } from 'eslint';
import type { Type, TypeReference } from 'typescript';
import { callsMethod, functionAround, type FunctionNode, isProgram, typesOf } from './types.js';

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
      returned: 'This program is returned, not run: write `return yield*`, or declare a return type that holds it.',
      awaited: '`await` does not run a program: use `yield*` in a generator, or `runPromise`.',
      voided: 'A program that never runs is refused: pass it to `discard`.',
      each: '`forEach` drops the programs that its callback returns: use `for...of` and `yield*`.',
      insert: 'Add `yield*`.',
    },
  },
  create(context) {
    const { checker, typeOf, expectedOf, holdsProgram } = typesOf(context);

    function reportDropped(node: Rule.Node, messageId: string): void {
      const type = typeOf(node);
      if (!holdsProgram(type)) return;
      const canYield = functionAround(node)?.generator === true && !type.isUnion() && !checker.isArrayType(type);
      const fix = (fixer: Rule.RuleFixer): Rule.Fix => fixer.insertTextBefore(node, 'yield* ');
      context.report({ node, messageId, suggest: canYield ? [{ messageId: 'insert', fix }] : [] });
    }

    /** Whether a program, or a generator, has a program for its result. */
    const givesProgram = (given: Type | undefined): boolean =>
      (given?.isUnion() === true ? given.types : [given]).some((type) => {
        const result = type?.getSymbol() && checker.getTypeArguments(type as TypeReference)[1];
        return result !== undefined && holdsProgram(result);
      });

    /** Whether a generator is meant to return a program: its type or its place says so, or its result is run or kept. */
    function isStaged(generator: FunctionNode): boolean {
      const { parent } = generator;
      if ((generator as { returnType?: unknown }).returnType !== undefined)
        return givesProgram(typeOf(generator).getCallSignatures()[0]?.getReturnType());
      if (parent.type !== 'CallExpression') return false;
      if (parent.parent.type === 'YieldExpression') return parent.parent.parent.type === 'YieldExpression';
      return callsMethod(parent, 'keep') || givesProgram(expectedOf(parent));
    }

    return {
      ExpressionStatement({ expression }) {
        if (!['AssignmentExpression', 'AwaitExpression', 'YieldExpression'].includes(expression.type))
          reportDropped(expression as Rule.Node, 'dropped');
      },
      ReturnStatement(node) {
        const [{ argument }, owner] = [node, functionAround(node)];
        if (argument === undefined || argument === null || argument.type === 'YieldExpression') return;
        if (owner?.generator === true && !isStaged(owner)) reportDropped(argument as Rule.Node, 'returned');
      },
      AwaitExpression(node) {
        if (isProgram(typeOf(node.argument))) context.report({ node, messageId: 'awaited' });
      },
      UnaryExpression(node) {
        if (node.operator === 'void' && holdsProgram(typeOf(node.argument)))
          context.report({ node, messageId: 'voided' });
      },
      CallExpression(node) {
        const [callback] = node.arguments;
        if (callback === undefined || !callsMethod(node, 'forEach')) return;
        const signatures = typeOf(callback).getCallSignatures();
        if (signatures.some((signature) => holdsProgram(signature.getReturnType())))
          context.report({ node, messageId: 'each' });
      },
      YieldExpression(node) {
        if (node.delegate || !holdsProgram(typeOf(node.argument ?? node))) return;
        const keyword = context.sourceCode.getFirstToken(node);
        context.report({ node, messageId: 'bare', fix: (fixer) => keyword && fixer.insertTextAfter(keyword, '*') });
      },
    };
  },
};
