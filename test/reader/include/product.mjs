export const specification = (math, { src0, src1, params: { m, k } }) => ({
  dst: (index) => math.sum(k, (j) => math.mul(src0[(index % m) * k + j], src1[Math.floor(index / m) * k + j])),
});
