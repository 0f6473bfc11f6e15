/** Completes the table of statements with textures, subgroup matrices and compare-exchange. A page loads this with the passes. */
import { Exit } from '../../../src/ir/analysis/exits.js';
import type { Kernel } from '../../../src/ir/kernel.js';
import type { AtomicAccess, FragmentAddress, Id, Statement } from '../../../src/ir/statement.js';
import { placeType } from '../../../src/ir/traversal/walk.js';
import { partCount, partType } from '../../../src/types/inspect.js';
import { FullModule } from './full-module.js';
import { textOf } from '../text.js';
import type { FragmentType, Type } from '../../../src/types/type.js';
import type { Body, Rules } from '../body.js';
import { atom, call, unary, type Expression } from '../expression.js';
import { rareRules } from './rare-rules.js';
import { effect, plainRules, pure, reference } from '../statements.js';
import { handleType, textureRules } from './textures.js';

/** WGSL's compare-exchange may fail spuriously, and ours does not. */
function compareExchange({ id, type, label, place, args }: AtomicAccess, body: Body): number {
  // Each is written several times, and after memory has changed.
  const repeatable = (value: Expression): Expression => (value.cheap === true ? value : body.bind(value));
  const target = reference(place, body, repeatable).text;
  const [expected, desired] = args.map((arg) => repeatable(body.use(arg)).text);
  const [old, attempt] = [body.name(label ?? 'old'), body.name('attempt')];
  body.emit(`var ${old} = ${body.module.type(type)}();`);
  body.lines.push(
    'loop {',
    `  let ${attempt} = atomicCompareExchangeWeak(&${target}, ${expected}, ${desired});`,
    `  ${old} = ${attempt}.old_value;`,
    `  if (${attempt}.exchanged || ${old} != ${expected}) { break; }`,
    '}',
  );
  body.define(id, atom(old));
  return Exit.next;
}

/** The array, offset and stride of a subgroup matrix access. Constants that do not fit would be refused. */
function fragmentAddress({ place, stride, order }: FragmentAddress, type: FragmentType, body: Body): Expression[] {
  const array = { root: place.root, path: place.path.slice(0, -1) };
  const last = place.path.at(-1) as { readonly index: Id };
  const [pointer, offset, step] = [unary('&', reference(array, body)), body.use(last.index), body.use(stride)];
  const [lines, scalars] = order === 'row-major' ? [type.rows, type.columns] : [type.columns, type.rows];
  const memory = placeType(body.module.typeOf(place.root), array) as Type;
  // The array's elements may be vectors.
  const [length, width] = [partCount(memory), scalars / Math.max(1, partCount(partType(memory) as Type) ?? 1)];
  const [first, gap] = [offset.constant?.[0] ?? 0, step.constant?.[0] ?? width];
  const fits = length !== undefined && first >= 0 && gap >= width && first + gap * (lines - 1) + width <= length;
  return [pointer, ...[offset, step].map((value) => (fits || value.constant === undefined ? value : body.bind(value)))];
}

const majority = ({ order }: FragmentAddress): string => (order === 'row-major' ? 'row_major' : 'col_major');

const legalised = ({ kind }: Statement): never => {
  throw new Error(`A ${kind} statement was not lowered before printing.`);
};

const allRules: Rules = {
  ...rareRules,
  atomic: (statement, body) =>
    (statement.op === 'compareExchange' ? compareExchange : plainRules.atomic)(statement, body),
  ...textureRules,
  handleType,
  uniformLoad: effect(({ place }, body) => call('workgroupUniformLoad', [unary('&', reference(place, body))]), '_ = '),
  fragmentLoad: effect((statement, body) => {
    const address = fragmentAddress(statement, statement.type as FragmentType, body);
    return call(`subgroupMatrixLoad<${body.module.type(statement.type)}, ${majority(statement)}>`, address);
  }, '_ = '),
  fragmentStore: effect((statement, body) => {
    const address = fragmentAddress(statement, body.module.typeOf(statement.value) as FragmentType, body);
    return call(`subgroupMatrixStore<${majority(statement)}>`, address.toSpliced(2, 0, body.use(statement.value)));
  }),
  fragmentMultiply: pure(({ left, right, addend }, body) =>
    call('subgroupMatrixMultiplyAccumulate', [left, right, addend].map(body.use)),
  ),
  copyAsync: legalised,
  commitCopies: legalised,
  waitCopies: legalised,
  tileProduct: legalised,
  tileWait: legalised,
  tileLoad: legalised,
  tileStore: legalised,
  print: legalised,
  assert: legalised,
};

export const fullTextOf = (kernel: Kernel): string => textOf(kernel, allRules, new FullModule(kernel));
