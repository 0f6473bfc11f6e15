/** The 16-bit float formats on the host. Rounding goes straight from the double, never through f32. */

export interface HalfFormat {
  /** The nearest value, ties to even; past the greatest one, an infinity. */
  readonly round: (x: number) => number;
  /** The bits of the nearest value. */
  readonly toBits: (x: number) => number;
  readonly fromBits: (bits: number) => number;
}

const scratch = new DataView(new ArrayBuffer(8));

/** The double with this high word, and a low word of 0. */
function fromHighWord(word: number): number {
  scratch.setUint32(0, word);
  scratch.setUint32(4, 0);
  return scratch.getFloat64(0);
}

function highWordOf(x: number): number {
  scratch.setFloat64(0, x);
  return scratch.getUint32(0);
}

/** The IEEE-style format with `fraction` stored bits of significand. The exponent takes the rest, after the sign. */
export function halfFormat(fraction: number): HalfFormat {
  const bias = 2 ** (14 - fraction) - 1;
  const infinity = 0x8000 - (1 << fraction);
  const rebias = (1023 - bias) << fraction;
  const [normal, subnormal] = [2 ** (1 - bias), 2 ** (1 - bias - fraction)];
  const overflow = (2 - 2 ** (-fraction - 1)) * 2 ** bias;

  function round(x: number): number {
    const magnitude = Math.abs(x);
    if (!(magnitude < overflow)) return x * Infinity;
    if (magnitude === 0) return x;
    // Adding a power of two whose last place is the format's last place makes the hardware do the rounding.
    const shifter = fromHighWord((Math.max(highWordOf(magnitude) >>> 20, 1024 - bias) + 52 - fraction) << 20);
    const rounded = magnitude + shifter - shifter;
    return x < 0 ? -rounded : rounded;
  }

  function toBits(x: number): number {
    const value = round(x);
    if (Number.isNaN(value)) return infinity | (1 << (fraction - 1));
    const magnitude = Math.abs(value);
    const high = highWordOf(value);
    const sign = (high >>> 16) & 0x8000;
    if (magnitude === Infinity) return sign | infinity;
    return sign | (magnitude < normal ? magnitude / subnormal : ((high & 0x7fffffff) >>> (20 - fraction)) - rebias);
  }

  function fromBits(bits: number): number {
    const rest = bits & 0x7fff;
    if (rest > infinity) return NaN;
    const magnitude =
      rest === infinity
        ? Infinity
        : rest >> fraction === 0
          ? rest * subnormal
          : fromHighWord((rest + rebias) << (20 - fraction));
    return (bits & 0x8000) === 0 ? magnitude : -magnitude;
  }

  return { round, toBits, fromBits };
}
