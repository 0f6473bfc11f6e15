import { f32 } from 'isokernel';
import { test } from 'vitest';
import { holdsParity } from './parity.js';

test('attention in f32 holds parity', () => holdsParity(f32, 3));
