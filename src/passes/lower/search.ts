/** Asks whether a kernel has something that a target may lack. */
import { cached } from '../../ir/cached.js';
import type { Kernel } from '../../ir/kernel.js';
import type { Statement } from '../../ir/statement.js';
import { symbolsOf } from '../../ir/analysis/symbols.js';
import { holds } from '../../ir/traversal/walk.js';
import { containsType } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';

export const someStatement = (kernel: Kernel, test: (statement: Statement) => boolean): boolean =>
  [...kernel.functions, kernel].some(({ body }) => holds(body, test));

/** The distinct types of a kernel's values and memory. */
export const typesIn = /* @__PURE__ */ cached((kernel: Kernel) => [...new Set(symbolsOf(kernel).types.values())]);

/** Whether any value or memory of the kernel has a part that passes the test. */
export const mentions = (kernel: Kernel, test: (type: Type) => boolean): boolean =>
  typesIn(kernel).some((type) => containsType(type, test));

/** Whether it loads from a local or private variable by an index. */
export const indexesVariable = (kernel: Kernel): boolean =>
  someStatement(
    kernel,
    (each) =>
      each.kind === 'load' &&
      (symbolsOf(kernel).globals.get(each.place.root)?.space ?? 'private') === 'private' &&
      each.place.path.some((step) => 'index' in step),
  );
