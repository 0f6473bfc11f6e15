/** Every kind of statement as PTX. An entry answers with the value that its statement defines, if any. */
import type { Barrier, Statement, StatementTable } from '../../src/ir/statement.js';
import { initialise, printAtomic, printLoad, printStore } from './memory/access.js';
import { printCall, printFor, printIf, printLoop, printReturn, printSwitch } from './control/control.js';
import { printCopy } from './memory/copies.js';
import { printFragmentLoad, printFragmentMultiply, printFragmentStore } from './matrices/fragments.js';
import { builtins } from './grid.js';
import { applyOperator } from './arithmetic/operators.js';
import { elementsOf, pointerTo } from './memory/pointers.js';
import type { Printer } from './printer.js';
import { printSubgroup } from './control/subgroups.js';
import { hasWarpgroups } from './target.js';
import { printTextureLoad, printTextureSample, printTextureSize, printTextureStore } from './memory/textures.js';
import { packIfFactor, printTileProduct, printTileWait } from './matrices/tiles.js';
import { partOf, type Value } from './values.js';

const effect =
  <S extends Statement>(print: (statement: S, printer: Printer) => void) =>
  (statement: S, printer: Printer): undefined => {
    print(statement, printer);
  };

function printBarrier({ scope }: Barrier, printer: Printer): void {
  const { code, kernel, storage, target } = printer;
  // `wgmma` reads by a path of its own, which sees a thread's stores only after this fence.
  if (scope === 'workgroup' && storage.hasTiles && hasWarpgroups(target, kernel))
    code.emit('fence.proxy.async.shared::cta');
  if (scope === 'subgroup') return code.emit('bar.warp.sync', printer.presentLanes());
  // Workgroups that wait for each other publish plain stores with a storage barrier and then an atomic.
  const publishes = scope === 'storage' && kernel.waitsOnWorkgroups === true;
  if (publishes) code.emit('fence.acq_rel.gpu');
  printer.synchronise();
  if (publishes) code.emit('fence.acq_rel.gpu');
}

/** These are rewritten or dropped before printing. */
const lowered = ({ kind }: Statement): never => {
  throw new Error(`A ${kind} statement reached the PTX printer.`);
};

export const statements: StatementTable<Value | undefined, [Printer]> = {
  constant: ({ type, value }, { scalars }) => [scalars.constant(type, value)],
  builtin: ({ name }, printer) => builtins[name](printer),
  apply: ({ id, op, args, type }, printer) => {
    const [values, types] = [args.map((arg) => printer.value(arg)), args.map((arg) => printer.typeOf(arg))];
    return packIfFactor(printer, id, applyOperator(printer.scalars, op, values, types, type));
  },
  member: ({ of, index }, printer) => partOf(printer.value(of), printer.typeOf(of), index),
  length: ({ place }, printer) => [`${elementsOf(pointerTo(printer, place, 'read')).length}`],
  load: printLoad,
  store: effect(printStore),
  variable: effect(({ id, initial }, printer) =>
    initialise(printer, id, initial === undefined ? undefined : printer.value(initial)),
  ),
  atomic: printAtomic,
  subgroup: printSubgroup,
  barrier: effect(printBarrier),
  uniformLoad: (statement, printer) => {
    printBarrier({ kind: 'barrier', scope: 'workgroup' }, printer);
    const value = printLoad({ ...statement, kind: 'load' }, printer);
    printer.synchronise();
    return value;
  },
  if: effect(printIf),
  switch: effect(printSwitch),
  loop: effect(printLoop),
  for: effect(printFor),
  block: effect(({ body }, printer) => printer.statements(body)),
  break: effect((_, { flow }) => flow.jump('break')),
  continue: effect((_, { flow }) => flow.jump('continue')),
  return: effect(printReturn),
  call: printCall,
  textureSize: printTextureSize,
  textureLoad: printTextureLoad,
  textureSample: printTextureSample,
  textureStore: effect(printTextureStore),
  fragmentLoad: printFragmentLoad,
  fragmentStore: effect(printFragmentStore),
  fragmentMultiply: printFragmentMultiply,
  tileProduct: printTileProduct,
  tileWait: printTileWait,
  tileLoad: (load, { rings }) => rings?.load(load) ?? lowered(load),
  tileStore: effect((store, { rings }) => (rings ?? lowered(store)).stores.store(store)),
  copyAsync: effect(printCopy),
  commitCopies: effect((_, { code }) => code.emit('cp.async.commit_group')),
  waitCopies: effect(({ pending }, { code }) => code.emit('cp.async.wait_group', `${pending}`)),
  print: lowered,
  assert: lowered,
};
