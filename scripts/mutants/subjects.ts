/** The families that are mutated: the library's, and two of the tests' that lean on subgroups in other ways. */
import { type Family, untyped } from '../../src/family/family.js';
import { argmax, layerNorm, matmul, matvec, reduce, rmsNorm, scan, softmax } from '../../src/kernels/index.js';
import { subgroupScan, subgroupSum } from '../../test/laws/families.js';

export const subjects: Readonly<Record<string, Family>> = {
  matmul: untyped(matmul.family),
  matvec: untyped(matvec.family),
  reduce: untyped(reduce.family),
  argmax: untyped(argmax.family),
  scan: untyped(scan.family),
  softmax: untyped(softmax.family),
  rmsNorm: untyped(rmsNorm.family),
  layerNorm: untyped(layerNorm.family),
  subgroupSum: untyped(subgroupSum()),
  subgroupScan: untyped(subgroupScan),
};
