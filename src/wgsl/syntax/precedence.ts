/**
 * Groups a run of binary operators by WGSL's grammar. The parser of `wesl` reads `a && b + c < d` as
 * `(a && b + c) < d`, and lets through mixtures that WGSL refuses, so only its order of operands is trusted.
 */
import type { BinaryExpression, BinaryOperator, ExpressionElem } from 'wesl/core';
import { refuse } from '../refusal.js';

type Symbols = readonly BinaryOperator['value'][];

function flatten(root: BinaryExpression): { operands: ExpressionElem[]; operators: BinaryOperator[] } {
  const [operands, operators] = [[] as ExpressionElem[], [] as BinaryOperator[]];
  const waiting: (ExpressionElem | BinaryOperator)[] = [root];
  for (let next = waiting.pop(); next !== undefined; next = waiting.pop())
    if (!('kind' in next)) operators.push(next);
    else if (next.kind === 'binary-expression') waiting.push(next.right, next.operator, next.left);
    else operands.push(next);
  return { operands, operators };
}

export function regroup(root: BinaryExpression): ExpressionElem {
  const { operands, operators } = flatten(root);
  let position = 0;
  const operand = (): ExpressionElem => operands[position] as ExpressionElem;
  const nextIs = (symbols: Symbols): boolean => symbols.some((symbol) => symbol === operators[position]?.value);
  const chain = (symbols: Symbols, part: () => ExpressionElem, most = Infinity, first = part()): ExpressionElem => {
    let left = first;
    for (let count = 0; count < most && nextIs(symbols); count++) {
      const operator = operators[position++] as BinaryOperator;
      const right = part();
      left = { kind: 'binary-expression', operator, left, right, start: left.start, end: right.end };
    }
    return left;
  };
  const product = (): ExpressionElem => chain(['*', '/', '%'], operand);
  const shift = (): ExpressionElem =>
    nextIs(['<<', '>>']) ? chain(['<<', '>>'], operand, 1) : chain(['+', '-'], product);
  const relation = (): ExpressionElem => chain(['<', '<=', '>', '>=', '==', '!='], shift, 1);
  const repeated = (symbols: Symbols): Symbols => symbols.filter((symbol) => nextIs([symbol]));

  const bitwise = repeated(['&', '|', '^']);
  const first = bitwise.length > 0 ? chain(bitwise, operand) : relation();
  const whole = bitwise.length > 0 ? first : chain(repeated(['&&', '||']), relation, Infinity, first);
  const stray = operators[position];
  if (stray !== undefined)
    refuse({ start: stray.span[0] }, `mixing '${stray.value}' with the operator before it needs parentheses`);
  return whole;
}
