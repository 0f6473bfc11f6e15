/** Workgroup memory through which the invocations exchange a block's values. */
import { defer } from '../../free/free.js';
import { array, type ArrayType, type Float } from '../../types/type.js';
import { localIndex } from '../expressions/ids.js';
import type { Shader } from '../program.js';
import { define, workgroupMemory } from '../statements/memory.js';
import type { Ref } from '../statements/ref.js';

const scratchOf = /* @__PURE__ */ new WeakMap<object, Ref<ArrayType<Float>>[]>();

/** Memory that is used only between two barriers, so that all the accumulators of a kernel can share it. */
export const scratch = <S extends Float>(element: S, length: number, label: string): Shader<Ref<ArrayType<S>>> =>
  defer(function* () {
    const { term } = yield* define(localIndex);
    const builder = (term.kind === 'defined' ? term.owner : undefined) ?? term;
    const declared = scratchOf.get(builder) ?? [];
    const found = declared.find(({ type }) => type.element === element && (type.length ?? 0) >= length);
    const memory = found ?? (yield* workgroupMemory(array(element, length), { label, uninitialized: true }));
    if (found === undefined) scratchOf.set(builder, [...declared, memory]);
    return memory as Ref<ArrayType<S>>;
  });
