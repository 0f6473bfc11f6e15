/** The families that are mutated: the library's, and the tests' own, which lean on subgroups and atomics. */
import { type Family, untyped } from '../../src/family/family.js';
import { matmul } from '../../src/kernels/index.js';
import * as small from '../../test/laws/families.js';

export const subjects: Readonly<Record<string, Family>> = {
  matmul: untyped(matmul.family),
  'test-sum': untyped(small.subgroupSum()),
  'test-scan': untyped(small.subgroupScan),
  'test-softmax': untyped(small.softmax),
  'test-append': untyped(small.append),
};
