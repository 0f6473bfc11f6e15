export const specification = (_: unknown, { x }: { x: Float32Array }) => ({ x: (i: number) => 2 * x[i]! });
