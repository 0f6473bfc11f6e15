/**
 * Reverse mode: one kernel that runs the original again, as far as it must, and then runs it backwards. It starts from the
 * buffers as they were before the dispatch, so it needs nothing of the first run.
 */
import { bindingsOf, type Kernel, type Source } from '../../../src/index.js';
import { Emitter, type Id, type Operator, placeAt, placesOf, symbolsOf, walk } from '../../ir/index.js';
import type { Derivative } from '../forward.js';
import { checked, prepare } from '../prepare/index.js';
import { globalShadows, renumbered } from '../shadow.js';
import { Outline } from './outline.js';
import { pruned } from './prune.js';
import { Restorer } from './restore.js';
import { holds, isBarrier, Sweep } from './sweep.js';
import { Tape, type TapeBindings } from './tape.js';

/** A kernel that computes gradients. It has only the bindings that it needs. */
export interface Adjoint extends Derivative {
  /** Present if its loops save more than their constant bounds can show. */
  readonly tape?: TapeBindings;
}

/** The globals in which two invocations may reach one float, so that their shadows must be atomic. */
function sharedIn(kernel: Kernel, isFlat: boolean): Set<Id> {
  const { definitions, globals } = symbolsOf(kernel);
  const isLine = kernel.workgroup[1] * kernel.workgroup[2] === 1;
  const [width] = kernel.workgroup;
  const isId = (id: Id | undefined, name: string): boolean => {
    const part = definitions.get(id as Id);
    const whole = part?.kind === 'member' && part.index === 0 && isLine ? definitions.get(part.of) : undefined;
    return whole?.kind === 'builtin' && whole.name === name;
  };
  const isLocal = (id: Id | undefined): boolean => {
    const own = definitions.get(id as Id);
    return (own?.kind === 'builtin' && own.name === 'localIndex') || isId(id, 'localId');
  };
  const isConstant = (value: number) => (id: Id | undefined) => {
    const own = definitions.get(id as Id);
    return own?.kind === 'constant' && own.value === value;
  };
  type Test = (id: Id | undefined) => boolean;
  const isApplied = (id: Id | undefined, op: Operator, first: Test, second: Test): boolean => {
    const own = definitions.get(id as Id);
    const [a, b] = own?.kind === 'apply' && own.op === op ? own.args : [];
    return (first(a) && second(b)) || (op !== 'shl' && first(b) && second(a));
  };
  const isGroup: Test = (id) => isId(id, 'workgroupId');
  const isStart: Test = (id) =>
    isApplied(id, 'mul', isGroup, isConstant(width)) || isApplied(id, 'shl', isGroup, isConstant(Math.log2(width)));
  /** Whether an index is the invocation's own number: in its workgroup, or in the grid, which may be written out. */
  const isOwn = (id: Id, inWorkgroup: boolean): boolean =>
    inWorkgroup ? isLocal(id) : isFlat && (isId(id, 'globalId') || isApplied(id, 'add', isStart, isLocal));
  const shared = new Set<Id>();
  walk(kernel.body, (statement) => {
    for (const { root, path } of statement.kind === 'length' ? [] : placesOf(statement)) {
      const first = path.find((step) => 'index' in step);
      const isAlone =
        first !== undefined && 'index' in first && isOwn(first.index, globals.get(root)?.space === 'workgroup');
      if (!isAlone || 'view' in statement) shared.add(root);
    }
  });
  return shared;
}

/** Whether a condition holds in the whole workgroup. */
function unanimous(emit: Emitter, condition: Id): Id {
  const place = placeAt(emit.global({ space: 'workgroup', type: 'atomic<u32>', label: 'overflowed' }));
  emit.if(emit.apply('not', condition), () =>
    emit.value({ kind: 'atomic', type: 'u32', op: 'or', place, args: [emit.u32(1)] }),
  );
  return emit.apply('eq', emit.value({ kind: 'uniformLoad', type: 'u32', place }), emit.u32(0));
}

export function differentiateReverse(source: Source, names: readonly string[], isFlat: boolean): Adjoint {
  const { kernel: prepared, active } = prepare(source, names);
  const outline = new Outline(prepared);
  const { kernel } = outline;
  const emit = new Emitter(kernel);
  emit.at = kernel.at;
  emit.functions.push(...kernel.functions);
  // The reverse sweep is written first, since it decides what the forward sweep saves.
  emit.block(() => walk(kernel.body, (statement) => emit.push(statement)));
  const shared = sharedIn(kernel, isFlat);
  const { shadows, names: all } = globalShadows(emit, active, (id) => ({ isAtomic: shared.has(id), isWritten: true }));
  const tape = new Tape(emit);
  const restorer = new Restorer(emit, outline, tape);
  const reverse = emit.block(() => new Sweep(emit, outline, restorer, active, shadows).block(kernel.body));
  let bindings: TapeBindings | undefined;
  const body = emit.block(() => {
    bindings = tape.enclose(
      kernel.body.reduce((sum, statement) => sum + restorer.pushesOf(statement), 0),
      () => [...restorer.variables, ...restorer.forward(kernel.body)].forEach((statement) => emit.push(statement)),
      () => reverse.forEach((statement) => emit.push(statement)),
      (fits) => (holds(reverse, isBarrier) ? unanimous(emit, fits) : fits),
    );
  });
  const { workgroup, at, unchecked } = kernel;
  const whole = { name: kernel.name, workgroup, at, unchecked, globals: emit.globals, functions: emit.functions, body };
  const adjoint = renumbered({
    ...pruned(whole, new Set(kernel.globals.map(({ id }) => id))),
    name: `${kernel.name}_reverse`,
  });
  const bound = new Set(bindingsOf(checked(adjoint)).map(({ name }) => name));
  const derivatives = Object.fromEntries(Object.entries(all).filter(([, name]) => bound.has(name)));
  return { kernel: adjoint, derivatives, ...(bindings && { tape: bindings }) };
}
