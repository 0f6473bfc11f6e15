/**
 * Activity analysis. A value or a variable is varied if it depends on a named buffer, useful if a named buffer that is
 * written depends on it, and active if it is both. Only what is active gets a derivative, or can be refused for lacking one.
 */
import type { Kernel } from '../../../src/index.js';
import { effectsOf, type Id, operandsOf, type Operator, type Statement, symbolsOf, walk } from '../../ir/index.js';
import { hasFloats, hasPart } from '../floats.js';
import { refuse, remedy } from '../refusal.js';

type Edges = Map<Id, Id[]>;

/** Their results are piecewise constant. */
const flat: ReadonlySet<Operator> = new Set([
  'floor',
  'ceil',
  'round',
  'trunc',
  'sign',
  'step',
  'modfWhole',
  'frexpExp',
]);

function link(edges: Edges, from: Id, to: Id): void {
  const known = edges.get(from);
  if (known === undefined) edges.set(from, [to]);
  else known.push(to);
}

function flood(starts: Iterable<Id>, edges: Edges, passes: (id: Id) => boolean): Set<Id> {
  const reached = new Set(starts);
  for (const id of reached) for (const next of edges.get(id) ?? []) if (passes(next)) reached.add(next);
  return reached;
}

/** The ids whose data a statement takes, and those that it gives it to. Indices and conditions are no data. */
function flowOf(statement: Statement): [from: readonly Id[], to: readonly Id[]] {
  switch (statement.kind) {
    case 'apply': {
      const isRounded = flat.has(statement.op) || (statement.op === 'convert' && !hasFloats(statement.type));
      return [isRounded ? [] : statement.args, [statement.id]];
    }
    case 'load':
    case 'uniformLoad':
      return [[statement.place.root], [statement.id]];
    case 'store':
      return [[statement.value], [statement.place.root]];
    case 'atomic':
      return [
        [statement.place.root, ...statement.args],
        [statement.place.root, statement.id],
      ];
    case 'call':
      return [statement.args.slice(1), [statement.id as Id]];
    case 'for':
    case 'length':
      return [[], []];
    default:
      return [operandsOf(statement), 'id' in statement ? [statement.id] : []];
  }
}

export interface Activity {
  readonly varied: ReadonlySet<Id>;
  readonly active: ReadonlySet<Id>;
  /** Throws if something that has no derivative needs one. */
  readonly refuseFaults: () => void;
}

const differentiable: ReadonlySet<Statement['kind']> = new Set([
  'apply',
  'member',
  'load',
  'uniformLoad',
  'variable',
  'subgroup',
  'call',
]);

/** `named` are the buffers that have derivatives of their own. */
export function activityOf(kernel: Kernel, named: readonly Id[]): Activity {
  const { types, globals } = symbolsOf(kernel);
  const [forwards, backwards]: [Edges, Edges] = [new Map(), new Map()];
  walk(kernel.body, (statement) => {
    const [sources, targets] = flowOf(statement);
    for (const from of sources)
      for (const to of targets) {
        link(forwards, from, to);
        link(backwards, to, from);
      }
  });
  const isReal = (id: Id): boolean => hasFloats(types.get(id) ?? 'u32');
  const isWritable = (id: Id): boolean => {
    const global = globals.get(id);
    return global?.space === 'storage' && global.access !== 'read';
  };
  const varied = flood(named, forwards, isReal);
  const useful = flood(named.filter(isWritable), backwards, isReal);
  const active = new Set([...named, ...[...varied].filter((id) => useful.has(id))]);

  /** The bits of a float may decide a branch. Anywhere else, they would carry its value on without its derivative. */
  const escapes = (bits: Id): boolean =>
    [...flood([bits], forwards, (id) => hasPart(types.get(id) ?? 'bool', (part) => !part.includes('bool')))].some(
      (id) => useful.has(id) || isWritable(id),
    );

  function faultOf(statement: Statement): string | undefined {
    const isFed = operandsOf(statement).some((id) => varied.has(id));
    if (statement.kind === 'apply') {
      const { op, id } = statement;
      return isFed && (op === 'bitcast' || op.startsWith('pack')) && escapes(id)
        ? `The bits of a float that ${op} gives have no derivative. ${remedy}`
        : undefined;
    }
    if (statement.kind === 'atomic') {
      const { op, id, type, place } = statement;
      if (type !== 'f32' || op === 'load') return undefined;
      if (active.has(id))
        return `What an atomic ${op} returns depends on the order of invocations, so it has no derivative. Load the total after a barrier.`;
      return isFed && active.has(place.root) && op !== 'add' && op !== 'sub'
        ? `Which atomic ${op} comes last is not known, so it has no derivative. Add atomically, or store to plain memory.`
        : undefined;
    }
    if (!isFed || differentiable.has(statement.kind) || statement.kind === 'store') return undefined;
    return effectsOf(statement).effect === 'write' || ('id' in statement && active.has(statement.id as Id))
      ? `A ${statement.kind} has no derivative. ${remedy}`
      : undefined;
  }

  const refuseFaults = (): void =>
    walk(kernel.body, (statement) => {
      const fault = faultOf(statement);
      if (fault !== undefined) refuse(kernel, statement.at, fault);
    });
  return { varied, active, refuseFaults };
}
