/** From a checked kernel to a PTX module: legalise, optimise, then print one entry point. */
import { gpuError } from '../../src/gpu/error.js';
import { warpSize } from '../../src/ir/operations/tiles.js';
import { withVariables } from '../../src/ir/traversal/carried.js';
import { bindingsOf, invocationsOf, type Kernel } from '../../src/ir/kernel.js';
import { usualSampler } from '../../src/ir/operations/texture.js';
import type { Id, Statement } from '../../src/ir/statement.js';
import { walk } from '../../src/ir/traversal/walk.js';
import { lowerAsyncCopies } from '../../src/passes/lower/memory/async-copy.js';
import { type Debugged, lowerDebug } from '../../src/passes/lower/debug.js';
import { lowerFragments } from '../../src/passes/lower/collective/fragments.js';
import { lowerTiles } from '../../src/passes/lower/collective/tiles.js';
import { lowerTileLoads } from '../../src/passes/lower/pipeline/loads.js';
import { lowerTileStores } from '../../src/passes/lower/pipeline/stores.js';
import { someStatement } from '../../src/passes/lower/search.js';
import { optimise } from '../../src/passes/optimise.js';
import { bulkCandidates, type BulkPlan, planBulk } from './bulk/plan.js';
import { startingEarly } from './early.js';
import { initialise } from './memory/access.js';
import { forEachWorkgroup } from './grid.js';
import { factorType } from './matrices/tiles.js';
import { clear } from './memory/memory.js';
import { declareParameter, fitByValue, type Signature, signatureOf, type Specific, symbol } from './parameters.js';
import { Printer } from './printer.js';
import { statements } from './statements.js';
import { abilitiesOf, hasWarpgroups, registersEach, type Target } from './target.js';
import { widenBf16Subgroups } from '../../src/passes/lower/types/halves.js';

export interface PtxModule {
  readonly text: string;
  readonly entry: string;
  readonly signature: Signature;
  /** The bytes of workgroup memory that a launch must ask for. */
  readonly dynamicBytes: number;
  readonly bulk: BulkPlan | undefined;
  /** If it may start before the last kernel has ended, the positions of the bindings that it reads meanwhile. */
  readonly early: readonly number[] | undefined;
}

const mostStatements = 2_000_000;

/** Calls are printed in place, so a few nested functions can stand for more text than any driver could compile. */
function assertPrintable({ name, functions, body }: Kernel): void {
  const sizes = new Map<Id, number>();
  const sizeOf = (list: readonly Statement[]): number => {
    let size = 0;
    walk(list, (statement) => (size += statement.kind === 'call' ? 1 + (sizes.get(statement.callee) ?? 0) : 1));
    return size;
  };
  for (const definition of functions) sizes.set(definition.id, sizeOf(definition.body));
  if (sizeOf(body) > mostStatements)
    throw gpuError(
      'limit',
      `Kernel "${name}" has over ${mostStatements} statements once its calls are written out. Call from a loop instead.`,
    );
}

const multipliesBf16 = (kernel: Kernel) => (statement: Statement) =>
  statement.kind === 'tileProduct' && factorType(kernel, statement) === 'bf16';

/** `except` keeps the loads of some workgroup arrays, and the stores to some bindings. */
function lower(kernel: Kernel, target: Target, except: ReadonlySet<Id>): Kernel {
  const { matrices, subgroupSize, asyncCopy } = abilitiesOf(target);
  // The tensor cores need every lane of a warp.
  const wholeWarps = invocationsOf(kernel) % warpSize === 0;
  const loaded = lowerTileLoads(kernel, {
    through: asyncCopy && kernel.hints?.prefetch !== true ? 'copies' : 'registers',
    backgroundProducts: hasWarpgroups(target, kernel),
    except,
  });
  const staged = lowerTileStores(loaded, { shuffles: true, except });
  // The first tensor cores have no bf16.
  const multiplied = target.sm < 80 && someStatement(staged, multipliesBf16(staged)) ? lowerTiles(staged) : staged;
  const lowered = lowerFragments(widenBf16Subgroups(multiplied), {
    matrices: wholeWarps ? matrices : [],
    subgroupSize,
  });
  return optimise(asyncCopy ? lowered : lowerAsyncCopies(lowered));
}

export interface Legal extends Debugged {
  readonly bulk?: BulkPlan;
}

/** What one launch rules out. */
export interface Restrictions {
  /** The only bindings that bulk copies may take. */
  readonly only?: readonly Id[];
  /** Its grid is not made of whole clusters. */
  readonly alone?: boolean;
}

/** The kernel with only what the target has, optimised. */
export function legalise(
  original: Kernel,
  target: Target,
  debug: boolean,
  { only, alone = false }: Restrictions = {},
): Legal {
  const { kernel: written, decode } = lowerDebug(withVariables(original), debug);
  for (let roots = bulkCandidates(written, target, only); ;) {
    const kernel = lower(written, target, roots);
    const bulk = roots.size === 0 ? undefined : planBulk(kernel, target, roots, alone);
    if (!(bulk instanceof Set)) return { kernel, decode, bulk };
    roots = bulk;
  }
}

const widestFormats = { f32: 'rgba32float', i32: 'rgba32sint', u32: 'rgba32uint' } as const;

/** What a module fixes when no dispatch says otherwise. */
export function usualSpecifics(kernel: Kernel): Specific[] {
  const bindings = bindingsOf(kernel);
  const byValue = fitByValue(bindings);
  return bindings.map((binding, position): Specific => {
    if (binding.space === 'sampler') return usualSampler(binding);
    if (binding.space === 'texture')
      return binding.format ?? (binding.depth === true ? 'depth32float' : widestFormats[binding.texel]);
    return byValue[position] === true ? 'by-value' : undefined;
  });
}

const bulkDirectives = ({ threads, resident, registers, cluster }: BulkPlan): string[] => [
  `.reqntid ${threads}, 1, 1`,
  `.minnctapersm ${resident}`,
  ...(registers === undefined ? [] : [`.maxnreg ${registers.entry}`]),
  ...(cluster === 1 ? [] : [`.reqnctapercluster ${cluster}, 1, 1`]),
];

/** Hints are held to what can launch, so that a greedy one costs speed at worst. */
function directives(kernel: Kernel): string[] {
  const { maxRegisters, minWorkgroups } = kernel.hints ?? {};
  const available = registersEach(invocationsOf(kernel));
  return [
    `.reqntid ${kernel.workgroup.join(', ')}`,
    ...(maxRegisters === undefined ? [] : [`.maxnreg ${Math.max(24, Math.min(maxRegisters, available))}`]),
    ...(minWorkgroups === undefined ? [] : [`.minnctapersm ${minWorkgroups}`]),
  ];
}

function printWorkgroup(printer: Printer): void {
  const { code, flow, kernel, storage } = printer;
  if (storage.zeroed.bytes > 0) {
    clear(code, storage.zeroed.address, storage.zeroed.bytes, printer.localIndex(), invocationsOf(kernel));
    printer.synchronise();
  }
  for (const { id, space } of storage.used()) if (space === 'private') initialise(printer, id);
  flow.catching('return', () => printer.statements(kernel.body));
}

/** Prints a kernel from `legalise`. An `indirect` module reads its workgroup counts from memory. */
export function printModule(
  { kernel, bulk }: Pick<Legal, 'kernel' | 'bulk'>,
  target: Target,
  specifics: readonly Specific[] = usualSpecifics(kernel),
  indirect = false,
): PtxModule {
  assertPrintable(kernel);
  const signature = signatureOf(bindingsOf(kernel), specifics, indirect, bulk?.maps.length);
  const printer = new Printer(kernel, target, signature, specifics, statements, bulk);
  const { code, storage } = printer;
  startingEarly(printer, () => {
    if (printer.rings !== undefined) printer.rings.specialise(() => printWorkgroup(printer));
    else if (signature.counts === undefined) printWorkgroup(printer);
    else forEachWorkgroup(printer, signature.counts, () => printWorkgroup(printer));
  });
  code.emit('ret');

  const entry = symbol(kernel.name, 'kernel');
  const { dynamicBytes, declarations } = storage;
  const lines = [
    `.version ${(Math.max(target.version, code.version) / 10).toFixed(1)}`,
    `.target ${target.name}`,
    '.address_size 64',
    '',
    ...(dynamicBytes === 0 ? [] : [`// Launch with ${dynamicBytes} bytes of dynamic shared memory.`]),
    ...(bulk?.maps.map(({ text }, position) => `// map${position}: ${text}`) ?? []),
    ...declarations.module,
    `.visible .entry ${entry}(${signature.parameters.map((parameter) => `\n  ${declareParameter(parameter)}`).join(',')}\n)`,
    ...(bulk === undefined ? directives(kernel) : bulkDirectives(bulk)),
    '{',
    ...declarations.entry,
    ...code.finish(),
    '}\n',
  ];
  return { text: lines.join('\n'), entry, signature, dynamicBytes, bulk, early: printer.early };
}
