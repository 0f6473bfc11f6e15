/** An expression stands for a value on the device. JavaScript's operators see only the object, which is always true. */
import type { Rule } from 'eslint';
import { isOnDevice, typesOf } from './types.js';

const identity = new Set(['===', '!==', 'in', 'instanceof']);

export const hostOperator: Rule.RuleModule = {
  meta: {
    type: 'problem',
    docs: { description: "Disallow JavaScript's operators and tests on an expression of a kernel" },
    schema: [],
    messages: {
      tested: 'JavaScript takes this for true, whatever it holds on the device: use {{remedy}}.',
      computed: 'This has no value on the host: use {{remedy}}.',
    },
  },
  create(context) {
    const { typeOf } = typesOf(context);
    const refuse = (messageId: string, remedy: string, ...operands: unknown[]): void => {
      const node = operands.find((operand) => operand !== null && operand !== undefined && isOnDevice(typeOf(operand)));
      if (node !== undefined) context.report({ node: node as Rule.Node, messageId, data: { remedy } });
    };
    const loop = ({ test }: { readonly test?: unknown }): void => refuse('tested', '`whileLoop`', test);
    const methods = 'its methods, such as `add`, `lt` and `eq`';
    return {
      IfStatement: ({ test }) => refuse('tested', '`when`', test),
      ConditionalExpression: ({ test }) => refuse('tested', '`select` or `choose`', test),
      WhileStatement: loop,
      DoWhileStatement: loop,
      ForStatement: loop,
      SwitchStatement: ({ discriminant }) => refuse('computed', '`switchOn`', discriminant),
      LogicalExpression({ operator, left }) {
        if (operator !== '??') refuse('tested', operator === '&&' ? '`a.and(b)`' : '`a.or(b)`', left);
      },
      UnaryExpression({ operator, argument }) {
        if (operator === '!') refuse('tested', '`a.not()`', argument);
        else if ('+-~'.includes(operator)) refuse('computed', methods, argument);
      },
      BinaryExpression({ operator, left, right }) {
        const isNullTest = [left, right].some((side) => /^(null|undefined)$/.test(context.sourceCode.getText(side)));
        if (!identity.has(operator) && !isNullTest) refuse('computed', methods, left, right);
      },
      AssignmentExpression({ operator, left, right }) {
        if (operator === '&&=' || operator === '||=') refuse('tested', '`and` or `or`', left);
        else if (operator !== '=' && operator !== '??=') refuse('computed', methods, left, right);
      },
      TemplateLiteral({ parent, expressions }) {
        if (parent.type !== 'TaggedTemplateExpression') refuse('computed', '`print`', ...expressions);
      },
    };
  },
};
