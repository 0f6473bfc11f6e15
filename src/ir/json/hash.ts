/**
 * A kernel's content hash: the same on every machine, and after a trip through JSON. It is a 128-bit mix for
 * keying caches and tuning files, not a defence against someone who forges a collision.
 */
import { showType } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import { cached } from '../cached.js';
import type { Kernel } from '../kernel.js';

class Digest {
  private readonly lanes = Int32Array.of(0x243f6a88, 0x13198a2e, 0x299f31d0, 0x082efa98);

  /** Each step can be undone, so two inputs that differ in one word never meet. */
  word(word: number): void {
    const { lanes } = this;
    let carry = (lanes[3] as number) ^ word;
    for (let i = 0; i < 4; i++) {
      carry = Math.imul((lanes[i] as number) + (i === 3 ? carry : carry ^ (carry >>> 13)), 0x9e3779b1);
      lanes[i] = carry ^= carry >>> 15;
    }
  }

  text(text: string): void {
    this.word(~text.length);
    for (let i = 0; i < text.length; i += 2) this.word(text.charCodeAt(i) | (text.charCodeAt(i + 1) << 16));
  }

  finish(): string {
    for (let round = 0; round < 4; round++) this.word(round);
    return Array.from(this.lanes, (lane) => (lane >>> 0).toString(16).padStart(8, '0')).join('');
  }
}

/** 32 hex digits that change with a kernel's content, but not with its name, labels or source locations. */
export const hashKernel = /* @__PURE__ */ cached((kernel: Kernel): string => {
  const digest = new Digest();
  const pending: unknown[] = [{ ...kernel, name: undefined }];
  while (pending.length > 0) {
    const item = pending.pop();
    if (typeof item === 'number' && Object.is(item & 0xfffffff, item)) digest.word(item);
    else if (typeof item !== 'object' || item === null) digest.text(Object.is(item, -0) ? '-0' : String(item));
    else if (Array.isArray(item)) {
      digest.word(0x40000000 + item.length);
      for (const element of item) pending.push(element);
    } else {
      for (const key of Object.keys(item).sort()) {
        const value = key === 'at' || key === 'label' ? undefined : (item as Record<string, unknown>)[key];
        if (value === undefined) continue;
        digest.text(key);
        pending.push(
          key === 'type' || (key === 'result' && typeof value !== 'number') ? showType(value as Type) : value,
        );
      }
      digest.word(0x20000000);
    }
  }
  return digest.finish();
});
