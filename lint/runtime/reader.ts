/** Applies the rules to a function, and to the helpers that it calls. A text that has passed is not read again. */
import { type Entry, positionOf, type Reader } from '../../src/free/ledger.js';
import { type Callee, capture, framesOf, isOurs, placed } from '../../src/free/trace.js';
import { blamed, gpuError, isGpuError } from '../../src/gpu/error.js';
import * as isokernel from '../../src/index.js';
import { isGenerator } from './closure.js';
import { isOnDevice, type Kind, Meaning } from './meaning.js';
import { positionIn } from './position.js';
import { rules } from './rules.js';

type Slip = ReturnType<Reader['slipIn']>;

const passed = new Set<string>();
const ours = new Set<unknown>(Object.values(isokernel));

function slipIn(source: Callee, given: readonly Kind[], role: keyof typeof rules): Slip {
  const text = new Meaning(source, given);
  for (const node of text.nodes) {
    for (const rule of rules[role]) {
      const message = rule(text, node);
      if (message !== false) return { message, at: positionIn(source, node.start) };
    }
    if (node.type !== 'CallExpression') continue;
    const helper = text.outer(node.callee);
    if (typeof helper !== 'function' || ours.has(helper)) continue;
    const isSpread = node.arguments.some(({ type }) => type === 'SpreadElement');
    const kinds = isSpread ? [] : node.arguments.map((each) => text.kindOf(each));
    // A plain function that is given nothing of a kernel's is the application's, and no part of the program.
    if (!isGenerator(helper) && !kinds.some(isOnDevice)) continue;
    const slip = readOnce(
      helper as Callee,
      kinds.map((kind) => (kind === 'expression' ? 'argument' : kind)),
      'helper',
    );
    if (slip !== undefined) return slip;
  }
  return undefined;
}

function readOnce(source: Callee, given: readonly Kind[], role: keyof typeof rules): Slip {
  const code = String(source);
  if (passed.has(code)) return undefined;
  // It counts as passed while its helpers are read, since they may call it back.
  passed.add(code);
  const slip = slipIn(source, given, role);
  if (slip !== undefined) passed.delete(code);
  return slip;
}

/** The library's own kernels are held to the lint rules, and reading them would only slow a first call. */
function isLibraryBuilding(): boolean {
  const frames = framesOf(capture(reader.slipIn, 6));
  const caller = frames.find((_, i) => /shader[\\/]kernel\.\w+$/.test(frames[i - 1]?.file ?? ''));
  return caller !== undefined && isOurs(caller, 'kernels');
}

/** The faults that are a call's own, and not the device's or a kernel's. */
const ofArguments = /^(?:limit|released|wrong-device|misaligned|out-of-range|aliasing|binding|invalid-argument)$/;

export const reader: Reader = {
  slipIn(sources, arity) {
    if (sources.every((source) => passed.has(String(source)))) return undefined;
    if (isLibraryBuilding()) for (const source of sources) passed.add(String(source));
    const first = arity === undefined ? ['bindings' as const] : Array<Kind>(arity).fill('argument');
    for (const [index, source] of sources.entries()) {
      const slip = readOnce(source, index === 0 ? first : [], 'kernel');
      if (slip !== undefined) return slip;
    }
    return undefined;
  },
  start(source) {
    const slip = readOnce(source, [], 'host');
    if (slip !== undefined) throw gpuError('invalid-argument', placed(slip.at, slip.message));
  },
  blame(error, yielded) {
    if (!isGpuError(error) || !ofArguments.test(error.tag) || /:\d+:\d+: /.test(error.message)) return error;
    const at = positionOf((yielded as Partial<Entry> | undefined)?.origin);
    return at === undefined ? error : blamed(at, error);
  },
};
