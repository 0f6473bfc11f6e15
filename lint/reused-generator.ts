/** A generator object runs once. A second `yield*` on it does nothing, and nothing at run time can see that. */
import type { Rule } from 'eslint';
import { typesOf } from './types.js';

const repeats = /^(For|While|DoWhile)|Function/;

export const reusedGenerator: Rule.RuleModule = {
  meta: {
    type: 'problem',
    docs: { description: 'Disallow using a generator object of statements or commands more than once' },
    schema: [],
    messages: {
      reused:
        '`{{name}}` is a generator object, which runs only once: call its function again, or use `Shader.gen` or `Gpu.gen`.',
    },
  },
  create(context) {
    const { typeOf, holdsProgram } = typesOf(context);
    const isWithin = (inner: Rule.Node, outer: Rule.Node): boolean =>
      inner === outer || (inner.parent !== null && isWithin(inner.parent, outer));

    return {
      VariableDeclarator(node) {
        if (node.id.type !== 'Identifier') return;
        const type = typeOf(node.id);
        if (type.getSymbol()?.name !== 'Generator' || !holdsProgram(type)) return;
        const references = context.sourceCode.getDeclaredVariables(node)[0]?.references ?? [];
        if (references.filter((reference) => reference.isWrite()).length > 1) return;
        /** Whether a loop or a function holds the use, and not the declaration. */
        const isRepeated = (use: Rule.Node): boolean =>
          !isWithin(node, use) && (repeats.test(use.type) || (use.parent !== null && isRepeated(use.parent)));
        const uses = references.filter((each) => each.isRead()).map(({ identifier }) => identifier as Rule.Node);
        const again = uses.find((use, index) => index > 0 || isRepeated(use));
        if (again !== undefined) context.report({ node: again, messageId: 'reused', data: { name: node.id.name } });
      },
    };
  },
};
