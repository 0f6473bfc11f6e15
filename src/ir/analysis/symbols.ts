/** What each id of a kernel stands for, worked out once for each kernel. */
import type { Type } from '../../types/type.js';
import { cached } from '../cached.js';
import type { FunctionDefinition, Global, Kernel } from '../kernel.js';
import type { Id, Statement } from '../statement.js';
import { eachDefined, rootType, walkKernel } from '../traversal/walk.js';

/** A kernel's symbol table. */
export interface Symbols {
  readonly globals: ReadonlyMap<Id, Global>;
  readonly functions: ReadonlyMap<Id, FunctionDefinition>;
  /** The statement that defines each value or local variable. A carried value's is its loop or branch. Parameters have none. */
  readonly definitions: ReadonlyMap<Id, Statement>;
  /** Of each value and parameter, and the `rootType` of each variable. */
  readonly types: ReadonlyMap<Id, Type>;
  /** Above every id in the kernel. */
  readonly nextId: Id;
}

/** What each id of a kernel stands for. */
export const symbolsOf = /* @__PURE__ */ cached((kernel: Kernel): Symbols => {
  const definitions = new Map<Id, Statement>();
  const types = new Map<Id, Type>();
  let nextId = 0;
  const declare = (id: Id, type: Type | undefined): void => {
    nextId = Math.max(nextId, id + 1);
    if (type !== undefined) types.set(id, type);
  };
  for (const global of kernel.globals) declare(global.id, rootType(global));
  for (const { id, parameters } of kernel.functions) {
    declare(id, undefined);
    for (const parameter of parameters) declare(parameter.id, parameter.type);
  }
  walkKernel(kernel, (statement) =>
    eachDefined(statement, (id, type) => {
      definitions.set(id, statement);
      declare(id, type);
    }),
  );
  const byId = <A extends { readonly id: Id }>(items: readonly A[]): Map<Id, A> =>
    new Map(items.map((item) => [item.id, item]));
  return { globals: byId(kernel.globals), functions: byId(kernel.functions), definitions, types, nextId };
});
