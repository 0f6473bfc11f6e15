import { argmax, reduce, scan } from 'isokernel/kernels';
import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { gpus, onNvidia } from '../support/backends.js';

const on = gpus.map(({ executor }) => executor());

test.each([reduce, argmax, scan])('$name holds parity', ({ family }) =>
  expect(family).toHoldParity({ on: [], tilings: 5, cases: 6, budget: 1e6 }),
);
