/** An enum cannot be erased: it needs a real TypeScript compiler. */
enum Factor {
  Triple = 3,
}

export const FACTOR: number = Factor.Triple;
