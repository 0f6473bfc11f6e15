/** The slips that show only in a function's text. A rule reports what is sure, and passes all else. */
import type { AnyNode, CallExpression } from 'acorn';
import { choose, fold, Gpu, Shader } from '../../src/index.js';
import { isOnDevice, type Meaning } from './meaning.js';
import { bare, isFunction, nameOf } from './syntax.js';

/** Says what is wrong with a node, if anything. */
export type Rule = (text: Meaning, node: AnyNode) => string | false;

const neverRun = (callee: AnyNode): string =>
  `${nameOf(callee)}() is called and never run: put yield* before it, and use for...of in place of forEach.`;

/** Whether a node is the value of a variable that nothing reads. */
function isUnread(text: Meaning, node: AnyNode): boolean {
  const parent = text.parentOf(node);
  if (parent?.type !== 'VariableDeclarator' || parent.id.type !== 'Identifier') return false;
  return !text.nodes.some((use) => use !== parent.id && use.type === 'Identifier' && use.name === nameOf(parent.id));
}

const unstarted: Rule = (text, node) => {
  if (node.type !== 'CallExpression') return false;
  const [callback] = node.arguments;
  if (callback && text.isForEach(node) && text.kindOf(callback) === 'generator') return neverRun(callback);
  return (text.isDropped(node) || isUnread(text, node)) && text.kindOf(node) === 'steps' && neverRun(node.callee);
};

/** The generator call that the function itself returns, if the node is one. */
function returnedSteps(text: Meaning, node: AnyNode): CallExpression | undefined {
  if (node.type !== 'CallExpression' || text.parentOf(node)?.type !== 'ReturnStatement') return undefined;
  const owner = text.around(node).find(isFunction);
  return owner === text.nodes[0] && owner?.generator === true && text.kindOf(node) === 'steps' ? node : undefined;
}

const returnedInKernel: Rule = (text, node) => {
  const call = returnedSteps(text, node);
  return call !== undefined && neverRun(call.callee);
};

/** A generator that is given no buffer may be a plain iterator, and the run's result. */
const returnedOnHost: Rule = (text, node) =>
  returnedSteps(text, node)?.arguments.some((each) => text.kindOf(each) === 'buffer') === true &&
  returnedInKernel(text, node);

const plainCallbacks = new Set<unknown>([Shader.map, Shader.let, Gpu.map, Gpu.let]);

const mapped: Rule = (text, node) =>
  node.type === 'CallExpression' &&
  plainCallbacks.has(text.outer(node.callee)) &&
  node.arguments.some((each) => text.kindOf(each) === 'generator') &&
  'This generator is never run: use flatMap in place of map, and bind in place of let.';

/** The arms and bodies round a node that may be skipped or repeated, the innermost first. */
const controls = (text: Meaning, node: AnyNode): AnyNode[] =>
  [node, ...text.around(node)].filter((each) =>
    /^(?:If|SwitchS|For|While|DoWhile|Conditional|Logical|Try)|Function/.test(text.parentOf(each)?.type ?? ''),
  );

const restarted: Rule = (text, node) => {
  const madeBy = (run: AnyNode): AnyNode | undefined =>
    run.type === 'YieldExpression' && run.argument?.type === 'Identifier' && text.kindOf(run.argument) === 'steps'
      ? text.declarationOf(run.argument)
      : undefined;
  const made = madeBy(node);
  if (made === undefined) return false;
  const around = controls(text, node);
  const follows = (other: AnyNode): boolean =>
    other.end <= node.start && madeBy(other) === made && controls(text, other).every((each) => around.includes(each));
  const [loop] = around;
  const repeats =
    loop !== undefined &&
    (text.parentOf(loop) as { body?: unknown }).body === loop &&
    !isFunction(text.parentOf(loop)) &&
    made.start < loop.start &&
    !text.inside(loop).some(({ type }) => /^(?:Break|Continue|Return)/.test(type));
  return (
    (repeats || text.nodes.some(follows)) &&
    `${nameOf(made)} is a generator object that is run a second time, and it can run only once. Call the generator function again, or make a program of it with Shader.gen or Gpu.gen.`
  );
};

/** Whether JavaScript takes a node for true or false, or compares it with a number or a boolean. */
function isTested(text: Meaning, node: AnyNode): boolean {
  const parent = text.parentOf(node);
  if (parent?.type === 'UnaryExpression') return parent.operator === '!';
  if (parent?.type === 'LogicalExpression')
    return parent.operator !== '??' && (parent.left === node || isTestOf(text.parentOf(parent), parent));
  if (parent?.type !== 'BinaryExpression') return isTestOf(parent, node);
  const other = parent.left === node ? parent.right : parent.left;
  return /^[!=]==$/.test(parent.operator) && other.type === 'Literal' && /number|boolean/.test(typeof other.value);
}

const isTestOf = (parent: AnyNode | undefined, node: AnyNode): boolean =>
  parent?.type === 'SwitchStatement'
    ? parent.discriminant === node
    : parent !== undefined && 'test' in parent && parent.test === node;

const tested: Rule = (text, node) =>
  isTested(text, node) &&
  text.kindOf(node) === 'expression' &&
  'This is an expression, which JavaScript takes for true, and never for equal to a number. Write a.and(b), a.or(b), a.not() and a.eq(b) for &&, ||, ! and ===, when for if, and select or choose for ?:.';

const assigned: Rule = (text, node) => {
  if (node.type !== 'AssignmentExpression' || node.left.type !== 'MemberExpression' || !node.left.computed)
    return false;
  const [kind, name] = [text.kindOf(node.left.object), nameOf(node.left.object) || 'y'];
  if (isOnDevice(kind)) return `Brackets do not store: write yield* ${name}.at(i).store(value).`;
  return kind === 'buffer' && `Brackets do not write a buffer: write yield* ${name}.slice(i, i + 1).write([value]).`;
};

/** Whether an arm or a body only loads and computes. */
function onlyComputes(text: Meaning, given: AnyNode): boolean {
  const node = bare(given);
  const isValue = (value: AnyNode): boolean => value.type === 'Literal' || isOnDevice(text.kindOf(value));
  if (!isFunction(node)) return isValue(node);
  return (
    (node.body.type === 'BlockStatement' || isValue(node.body)) &&
    text.inside(node).every((each) => {
      if (each.type === 'YieldExpression') return isValue(each);
      return each.type !== 'ReturnStatement' || (!!each.argument && isValue(each.argument));
    })
  );
}

function isIdle(text: Meaning, node: AnyNode): boolean {
  if (node.type === 'CallExpression') return text.kindOf(node) === 'elements' || text.kindOf(node) === 'expression';
  if (node.type !== 'YieldExpression' || node.argument?.type !== 'CallExpression') return false;
  const { callee, arguments: given } = node.argument;
  const parts = text.outer(callee) === fold ? given.slice(2) : text.outer(callee) === choose ? given.slice(1) : [];
  return parts.length > 0 && parts.every((part) => onlyComputes(text, part));
}

const unused: Rule = (text, node) =>
  text.isDropped(node) &&
  isIdle(text, node) &&
  'This result is never used, and the call changes nothing: use what it gives.';

const common = [unstarted, mapped, restarted, tested, assigned, unused];

/** What a helper returns is left alone, since its caller may run it. */
export const rules = {
  helper: common,
  host: [...common, returnedOnHost],
  kernel: [...common, returnedInKernel],
};
