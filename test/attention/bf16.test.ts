import { bf16 } from 'isokernel';
import { test } from 'vitest';
import { holdsParity } from './parity.js';

test('attention in bf16 holds parity', () => holdsParity(bf16, 1));
