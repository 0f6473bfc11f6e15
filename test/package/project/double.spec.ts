import 'isokernel/vitest';
import { expect, test } from 'vitest';
import { double } from './double.js';

test('double', () => expect(double).toHoldParity({ cases: 4 }), 60_000);

test('double.wgsl', () => expect('double.wgsl').toHoldParity({ case: 'double.json', cases: 4 }), 60_000);
