import { f16 } from 'isokernel';
import { test } from 'vitest';
import { holdsParity } from './parity.js';

test('attention in f16 holds parity', () => holdsParity(f16, 3));
