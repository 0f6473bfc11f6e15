/** IEEE half precision on the host. Rounding goes straight from the double, never through f32. */

const scratch = new DataView(new ArrayBuffer(8));

/** The nearest f16, ties to even; past the largest one, an infinity. */
export function roundF16(x: number): number {
  const magnitude = Math.abs(x);
  if (!(magnitude < 65520)) return x * Infinity;
  if (magnitude === 0) return x;
  // Adding a power of two whose last place is the f16's last place makes the hardware do the rounding.
  scratch.setFloat64(0, magnitude);
  const exponent = Math.max(scratch.getUint32(0) >>> 20, 1023 - 14);
  scratch.setUint32(0, (exponent + 42) << 20);
  scratch.setUint32(4, 0);
  const shifter = scratch.getFloat64(0);
  const rounded = magnitude + shifter - shifter;
  return x < 0 ? -rounded : rounded;
}

/** The bits of the nearest f16. */
export function f16ToBits(x: number): number {
  const value = roundF16(x);
  if (Number.isNaN(value)) return 0x7e00;
  const magnitude = Math.abs(value);
  scratch.setFloat64(0, value);
  const high = scratch.getUint32(0);
  const sign = (high >>> 16) & 0x8000;
  if (magnitude === Infinity) return sign | 0x7c00;
  if (magnitude < 2 ** -14) return sign | (magnitude * 2 ** 24);
  return sign | (((high & 0x7fffffff) >>> 10) - ((1023 - 15) << 10));
}

/** The value of an f16's bits. */
export function f16FromBits(bits: number): number {
  const exponent = (bits >>> 10) & 31;
  const fraction = bits & 1023;
  const magnitude =
    exponent === 31
      ? fraction === 0
        ? Infinity
        : NaN
      : exponent === 0
        ? fraction * 2 ** -24
        : (1024 + fraction) * (1 << (exponent - 1)) * 2 ** -24;
  return (bits & 0x8000) === 0 ? magnitude : -magnitude;
}
