/** A quick 64-bit hash, to tell texts and contents apart. Baselines hold its values, so they must never change. */
export function hashOf(data: string | Uint8Array): string {
  let [low, high] = [0x811c9dc5, 0x9e3779b9];
  for (let i = 0; i < data.length; i++) {
    const unit = typeof data === 'string' ? data.charCodeAt(i) : (data[i] as number);
    low = Math.imul(low ^ unit, 0x01000193);
    high = Math.imul(high ^ unit ^ (high >>> 15), 0x85ebca6b);
  }
  return [high, low].map((word) => (word >>> 0).toString(16).padStart(8, '0')).join('');
}
