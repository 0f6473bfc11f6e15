/** Right kernels of many kinds, and wrong ones that need a value or a size to show it. `npm run evidence` checks them all. */
import { append, attention, norm, product, subgroupScan, subgroupSum } from '../families.js';
import * as coarse from '../numerics/coarse.js';
import * as numerics from '../numerics/examples.js';
import * as edges from './edges.js';
import * as plain from './plain.js';
import * as reductions from './reductions.js';
import * as sizes from './sizes.js';
import * as values from './values.js';

/** These differ in their formulas alone, so one map is enough to take to 2^24. */
const shortened = (name, each) =>
  each.name === 'map' && name !== 'lerp' ? { ...each, shape: { n: { max: 20_000 } } } : each;
const labelled = (families) =>
  Object.fromEntries(Object.entries(families).map(([name, each]) => [`formula ${name}`, shortened(name, each)]));
const tiled = { product: product(), norm, attention, append, subgroupSum: subgroupSum(), subgroupScan };

export const right = {
  ...values.right,
  ...sizes.right,
  ...edges.right,
  ...plain.right,
  ...reductions.right,
  ...tiled,
  ...labelled(numerics.right),
  ...labelled(coarse.right),
};
export const wrong = {
  ...values.wrong,
  ...sizes.wrong,
  ...edges.wrong,
  ...plain.wrong,
  ...reductions.wrong,
  ...labelled(numerics.wrong),
  ...labelled(coarse.wrong),
};
