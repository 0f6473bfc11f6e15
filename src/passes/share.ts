/** Sharing of common subexpressions: a pure statement gives way to an equal one that is still in scope. */
import type { Kernel } from '../ir/kernel.js';
import { purityOf } from '../ir/analysis/purity.js';
import type { Id, Place, Statement } from '../ir/statement.js';
import { showType } from '../types/inspect.js';
import type { RewriteOptions, Rule } from './rewrite.js';

const placeKey = ({ root, path }: Place): string =>
  path.reduce((key, step) => ('member' in step ? `${key}.${step.member}` : `${key}[${step.index}`), `${root}`);

/** Equal for two pure statements exactly when they compute the same thing in the same way. */
function keyOf(statement: Statement): string | undefined {
  switch (statement.kind) {
    case 'constant':
      return `${statement.type} ${Object.is(statement.value, -0) ? '-0' : statement.value}`;
    case 'builtin':
      return statement.name;
    case 'apply':
      return `${statement.op} ${showType(statement.type)} ${statement.args.join()}`;
    case 'member':
      return `${statement.of}.${statement.index}`;
    case 'length':
      return `#${placeKey(statement.place)}`;
    case 'load':
      return `@${placeKey(statement.place)} ${statement.view === 'wide' ? showType(statement.type) : (statement.view ?? '')}`;
    case 'call':
      return statement.id === undefined ? undefined : `${statement.callee}(${statement.args.join()}`;
    case 'textureSize':
    case 'textureLoad':
    case 'textureSample':
      return JSON.stringify({ ...statement, id: undefined, at: undefined, label: undefined });
    default:
      return undefined;
  }
}

export type Sharing = Required<Pick<RewriteOptions, 'around'>> & { readonly rule: Rule };

/** The pass as a rule, for one sweep over this kernel. */
export function sharing(kernel: Kernel): Sharing {
  const { isPure } = purityOf(kernel);
  const available = new Map<string, Id>();
  const added: string[] = [];
  return {
    rule(statement) {
      const key = isPure(statement) ? keyOf(statement) : undefined;
      if (key === undefined) return undefined;
      const earlier = available.get(key);
      if (earlier !== undefined) return earlier;
      available.set(key, (statement as { readonly id: Id }).id);
      added.push(key);
      return undefined;
    },
    around(inside) {
      const mark = added.length;
      inside();
      for (const key of added.splice(mark)) available.delete(key);
    },
  };
}
