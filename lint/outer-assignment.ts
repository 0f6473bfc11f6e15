/** The body of a branch or a loop runs once, while the kernel is built. What it assigns outside itself is assigned always, and once. */
import type { Rule, Scope } from 'eslint';
import { callsMethod, functionAround, type FunctionNode, isControl, isOnDevice, typesOf } from './types.js';

export const outerAssignment: Rule.RuleModule = {
  meta: {
    type: 'problem',
    docs: { description: "Disallow assigning, in a kernel's branch or loop, a JavaScript variable from outside it" },
    schema: [],
    messages: {
      assigned:
        '`{{name}}` is changed once, while the kernel is built, whatever happens on the device: use `variable`, `choose` or `fold`.',
    },
  },
  create(context) {
    const { typeOf, holdsProgram } = typesOf(context);

    function isDeviceBody(node: FunctionNode): boolean {
      let call: Rule.Node = node.parent;
      // The cases of `switchOn` are in arrays.
      while (call.type === 'ArrayExpression') call = call.parent;
      return call.type === 'CallExpression' && isControl(typeOf(call.callee));
    }

    function check(node: Rule.Node, target: Rule.Node): void {
      if (target.type === 'ArrayPattern' || target.type === 'ObjectPattern') {
        const parts = target.type === 'ArrayPattern' ? target.elements : target.properties;
        for (const part of parts) if (part !== null) check(node, ('value' in part ? part.value : part) as Rule.Node);
        return;
      }
      let root = target as Rule.Node;
      while (root.type === 'MemberExpression') root = root.object as Rule.Node;
      if (root.type !== 'Identifier') return;
      const { name } = root;
      let scope: Scope.Scope | null = context.sourceCode.getScope(node);
      while (scope !== null && !scope.set.has(name)) scope = scope.upper;
      const home = scope?.variableScope.block;
      for (let body = functionAround(node); body !== undefined && body !== home; body = functionAround(body))
        if (isDeviceBody(body)) return context.report({ node, messageId: 'assigned', data: { name } });
    }

    /** An object may keep the host's own books, so only what belongs to the kernel counts. */
    const isOfKernel = (node: unknown): boolean => isOnDevice(typeOf(node)) || holdsProgram(typeOf(node));

    return {
      AssignmentExpression(node) {
        if (node.left.type !== 'MemberExpression' || isOfKernel(node.right)) check(node, node.left as Rule.Node);
      },
      UpdateExpression(node) {
        if (node.argument.type === 'Identifier') check(node, node.argument as Rule.Node);
      },
      CallExpression(node) {
        if (callsMethod(node, 'push', 'unshift') && node.arguments.some(isOfKernel))
          check(node, node.callee as Rule.Node);
      },
    };
  },
};
