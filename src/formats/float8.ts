/** The 8-bit floats that safetensors names. Every value of each is exactly an f32. */

/** A sign, then the exponent, then `fractionBits`, with subnormals as in IEEE 754. */
function finite(byte: number, fractionBits: number, bias: number): number {
  const [exponent, fraction] = [(byte & 0x7f) >> fractionBits, (byte % 2 ** fractionBits) / 2 ** fractionBits];
  const magnitude = exponent === 0 ? fraction * 2 ** (1 - bias) : (1 + fraction) * 2 ** (exponent - bias);
  return byte < 0x80 ? magnitude : -magnitude;
}

/** The value of a byte, by type. They differ in which bytes they spend on infinities and NaN. */
export const float8: Readonly<Record<string, (byte: number) => number>> = {
  F8_E4M3: (byte) => ((byte & 0x7f) === 0x7f ? NaN : finite(byte, 3, 7)),
  F8_E5M2: (byte) => ((byte & 0x7f) > 0x7c ? NaN : finite(byte, 2, 15) * ((byte & 0x7f) === 0x7c ? Infinity : 1)),
  F8_E4M3FNUZ: (byte) => (byte === 0x80 ? NaN : finite(byte, 3, 8)),
  F8_E5M2FNUZ: (byte) => (byte === 0x80 ? NaN : finite(byte, 2, 16)),
  F8_E8M0: (byte) => (byte === 0xff ? NaN : 2 ** (byte - 127)),
};
