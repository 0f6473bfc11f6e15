/**
 * `print` and `assert` on a GPU. They are dropped, or they write to one more storage buffer, the log, which the host
 * clears before a dispatch and decodes after it.
 *
 * Word 0 counts the words that prints have asked for. Each assertion has a place of its own next, so that a full log
 * never hides one: its count of failures, and the ids of the first. Then come the prints: a site's number, and its values.
 */
import type { AtomicOperator } from '../../ir/operations/effects.js';
import type { Finding } from '../../ir/finding.js';
import type { Kernel } from '../../ir/kernel.js';
import { printedLine } from '../../ir/operations/printed.js';
import type { Assert, Id, Print } from '../../ir/statement.js';
import { partCount, range } from '../../types/inspect.js';
import { isFloat, isHalf } from '../../types/scalars.js';
import { array, type Type } from '../../types/type.js';
import { type Emitter, nextBinding } from '../emitter.js';
import { placeAt, rewrite } from '../rewrite.js';
import { isDebugging } from '../../ir/analysis/needs.js';
import { someStatement } from './search.js';
import { statementsWhere, withU32 } from './toolkit.js';

/** The size of the buffer to bind as the log. */
export const DEBUG_LOG_BYTES = 2 ** 20;

const ASSERTION_WORDS = 7;

export interface DebugOutput {
  readonly lines: string[];
  readonly findings: Finding[];
}

export interface Debugged {
  /** With a `decode`, its last binding is the log. */
  readonly kernel: Kernel;
  readonly decode?: (log: Uint8Array) => DebugOutput;
}

function wordsOf(emit: Emitter, value: Id): Id[] {
  const type = emit.typeOf(value);
  if (type === 'u64') return wordsOf(emit, emit.bitcast('vec2<u32>', value));
  if (type === 'bool') return [emit.convert('u32', value)];
  if (isHalf(type)) return wordsOf(emit, emit.convert('f32', value));
  const parts = range(partCount(type) ?? 0);
  return parts.length === 0 ? [emit.bitcast('u32', value)] : parts.flatMap((i) => wordsOf(emit, emit.member(value, i)));
}

function scalarFrom(type: Type, next: () => number): number | bigint {
  const word = next();
  if (type === 'u64') return BigInt(word) | (BigInt(next()) << 32n);
  if (isFloat(type)) return new Float32Array(Uint32Array.of(word).buffer)[0] as number;
  return type === 'i32' ? word | 0 : word;
}

interface PrintSite {
  readonly parts: readonly string[];
  readonly types: readonly Type[];
}

function decode(assertions: readonly Assert[], prints: readonly PrintSite[], log: Uint8Array): DebugOutput {
  const words = new Uint32Array(log.buffer, log.byteOffset, log.length / 4);
  const findings = assertions.flatMap(({ message, at }, i): Finding[] => {
    const [count = 0, ...ids] = words.subarray(1 + i * ASSERTION_WORDS, 1 + (i + 1) * ASSERTION_WORDS);
    const [workgroup, local] = [ids.slice(0, 3), ids.slice(3)] as [[number, number, number], [number, number, number]];
    const where = `in invocation (${local.join(', ')}) of workgroup (${workgroup.join(', ')})`;
    const text = `${message}, ${where}${count > 1 ? `, and ${count - 1} more times` : ''}`;
    return count === 0 ? [] : [{ kind: 'assertion', message: text, at, invocations: [{ workgroup, local }] }];
  });
  const lines: string[] = [];
  let position = 1 + assertions.length * ASSERTION_WORDS;
  const end = position + (words[0] ?? 0);
  const next = (): number => words[position++] ?? 0;
  while (position < end) {
    const site = prints[next() - 1];
    if (site === undefined) return { lines: [...lines, '(more was printed than the log holds)'], findings };
    lines.push(printedLine(site.parts, site.types, (type) => scalarFrom(type, next)));
  }
  return { lines, findings };
}

export function lowerDebug(kernel: Kernel, debug: boolean): Debugged {
  if (!someStatement(kernel, isDebugging)) return { kernel };
  if (!debug) return { kernel: rewrite(kernel, (statement) => (isDebugging(statement) ? null : undefined)) };

  const assertions = statementsWhere(kernel, (statement) => statement.kind === 'assert');
  const prints: PrintSite[] = [];
  const start = 1 + assertions.length * ASSERTION_WORDS;
  const slot = { name: '(debug log)', label: 'debug_log', group: 0, binding: nextBinding(kernel) };
  let log: Id | undefined;
  let asserted = 0;

  const access = (emit: Emitter, op: AtomicOperator, index: Id, value: Id): Id => {
    log ??= emit.global({ ...slot, space: 'storage', type: array('atomic<u32>'), access: 'read-write' });
    return emit.value({ kind: 'atomic', type: 'u32', op, place: placeAt(log, index), args: [value] });
  };
  const write = (emit: Emitter, first: Id, words: readonly Id[]): void =>
    words.forEach((word, i) => access(emit, 'store', withU32(emit, 'add', first, i), word));
  const assert = (emit: Emitter, { condition }: Assert): void => {
    const place = 1 + asserted++ * ASSERTION_WORDS;
    emit.if(emit.apply('not', condition), () => {
      const isFirst = withU32(emit, 'eq', access(emit, 'add', emit.u32(place), emit.u32(1)), 0);
      const idsOf = (name: 'workgroupId' | 'localId'): Id[] => wordsOf(emit, emit.builtin(name));
      emit.if(isFirst, () => write(emit, emit.u32(place + 1), [...idsOf('workgroupId'), ...idsOf('localId')]));
    });
  };
  const print = (emit: Emitter, { parts, args }: Print): void => {
    const site = emit.u32(prints.push({ parts, types: args.map((arg) => emit.typeOf(arg)) }));
    const words = [site, ...args.flatMap((arg) => wordsOf(emit, arg))];
    const offset = access(emit, 'add', emit.u32(0), emit.u32(words.length));
    emit.if(
      withU32(emit, 'le', offset, DEBUG_LOG_BYTES / 4 - start - words.length),
      () => write(emit, withU32(emit, 'add', offset, start), words),
      // Keeps the count from wrapping round.
      () => access(emit, 'min', emit.u32(0), emit.u32(DEBUG_LOG_BYTES)),
    );
  };
  const lowered = rewrite(kernel, (statement, emit) => {
    if (statement.kind === 'assert') assert(emit, statement);
    if (statement.kind === 'print') print(emit, statement);
    return isDebugging(statement) ? null : undefined;
  });
  return { kernel: lowered, decode: (bytes) => decode(assertions, prints, bytes) };
}
