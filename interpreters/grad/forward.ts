/** Forward mode: the same kernel, with the tangent of each active float computed beside it. */
import type { Kernel, Source, Type } from '../../src/index.js';
import { type Emitter, type Id, optimise, placeAt, rewrite, type Statement, symbolsOf } from '../ir/index.js';
import { type Derivatives, hasAtomics, sum } from './floats.js';
import { prepare, writtenBy } from './prepare/index.js';
import { termsOf } from './rules/index.js';
import { type GlobalShadows, globalShadows, localShadow, renumbered, type Shadow } from './shadow.js';

/** A kernel that computes derivatives. */
export interface Derivative {
  /** It takes bindings of the original under their own names, and derivatives as flat arrays of f32. */
  readonly kernel: Kernel;
  /** For each buffer of the original that has a derivative, the name of that derivative's binding. */
  readonly derivatives: Readonly<Record<string, string>>;
}

const itself = (id: Id): Id => id;

export function differentiateForward(source: Source, names: readonly string[]): Derivative {
  const { kernel, active } = prepare(source, names);
  const [tangents, written] = [new Map<Id, Derivatives>(), writtenBy(kernel)];
  let globals: GlobalShadows | undefined;

  function differentiate(statement: Statement, emit: Emitter, shadows: Map<Id, Shadow>): void {
    const shadow = 'place' in statement ? shadows.get(statement.place.root) : undefined;
    const isActive = 'id' in statement && active.has(statement.id as Id);
    const of = (id: Id | undefined): Derivatives => tangents.get(id as Id) ?? [];
    switch (statement.kind) {
      case 'variable': {
        if (!isActive) return;
        const { id, type, label, initial } = statement;
        const own = localShadow(emit, type, label);
        shadows.set(id, own);
        if (of(initial).length > 0)
          own.each({ place: placeAt(id) }, type, itself, (cell, i) => own.set(cell, of(initial)[i]));
        return;
      }
      case 'store':
        shadow?.each(statement, emit.typeOf(statement.value), itself, (cell, i) =>
          shadow.set(cell, of(statement.value)[i]),
        );
        return;
      case 'atomic':
        if (statement.op !== 'load') {
          const { op, type, args } = statement;
          const [d] = of(args[0]);
          const signed = op === 'sub' && d !== undefined ? emit.apply('neg', d) : d;
          shadow?.each(statement, type, itself, (cell) =>
            (op === 'add' || op === 'sub' ? shadow.add : shadow.set)(cell, signed),
          );
          return;
        }
        break;
      case 'apply':
      case 'member':
      case 'subgroup':
      case 'call': {
        if (!isActive) return;
        const own: (Id | undefined)[] = [];
        for (const { operand, from, to, map = itself } of termsOf(emit, statement, 'forward', itself)) {
          const d = of(operand)[from];
          if (d !== undefined) own[to] = sum(emit, own[to], map(d));
        }
        return void tangents.set(statement.id as Id, own);
      }
    }
    if (!isActive || shadow === undefined || !('place' in statement && 'type' in statement)) return;
    tangents.set(statement.id, shadow.each(statement, statement.type, itself, shadow.get));
    // The load's own last barrier is past, and the next store must wait for this read too.
    if (statement.kind === 'uniformLoad') emit.effect({ kind: 'barrier', scope: 'workgroup' });
  }

  const derived = rewrite(
    kernel,
    (statement, emit) => {
      if (globals === undefined) return undefined;
      emit.keep(statement);
      emit.at = statement.at;
      differentiate(statement, emit, globals.shadows);
      return null;
    },
    {
      enter(emit, definition) {
        if (definition !== undefined) return;
        const { types } = symbolsOf(kernel);
        globals = globalShadows(emit, active, (id) => ({
          isAtomic: hasAtomics(types.get(id) as Type),
          isWritten: written.has(id),
        }));
      },
    },
  );
  return {
    kernel: renumbered(optimise({ ...derived, name: `${kernel.name}_forward`, hints: undefined })),
    derivatives: globals?.names ?? {},
  };
}
