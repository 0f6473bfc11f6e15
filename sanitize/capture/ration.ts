/**
 * Which dispatches of a shader get looked at. All do, until the shader has used up its allowance. After that the 2nd,
 * 4th, 8th and so on do, and for several allowances more, each that is the first of its variant.
 */

/** Shaders, and variants of each, that are remembered. The one that was used longest ago is forgotten. */
const remembers = { shaders: 4096, variants: 256 };

/** The value under a key, which becomes the most recent. */
function recent<A>(known: Map<string, A>, key: string, most: number, make: () => A): A {
  const value = known.get(key) ?? make();
  known.delete(key);
  if (known.size >= most) known.delete(known.keys().next().value as string);
  known.set(key, value);
  return value;
}

export class Account {
  dispatches = 0;
  private spent = 0;
  private readonly variants = new Map<string, true>();

  constructor(private readonly allowance: number) {}

  isNew(variant: string): boolean {
    return !this.variants.has(variant);
  }

  admits(ordinal: number, variant: string): boolean {
    const doublings = Math.log2(ordinal);
    return Number.isInteger(doublings) || this.spent < this.allowance * (this.isNew(variant) ? 4 + doublings : 1);
  }

  spend(variant: string, cost: number): void {
    recent(this.variants, variant, remembers.variants, () => true);
    this.spent += cost;
  }
}

export function ration(allowance: number): (shader: string) => Account {
  const accounts = new Map<string, Account>();
  return (shader) => recent(accounts, shader, remembers.shaders, () => new Account(allowance));
}
