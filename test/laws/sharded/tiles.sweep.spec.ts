import { expect, test } from 'vitest';
import '../../../laws/vitest/index.js';
import { family } from '../../../src/index.js';

const tiles = family({
  name: 'tiles',
  tiling: { tile: [1, 2, 3] },
  buffers: () => ({}),
  *program(_device, _buffers, _shape, { tile }) {
    console.log(`ran tile ${tile}`);
  },
});

test('the sweep', () => expect(tiles).toHoldParity({ on: [], cases: 1 }));
