/** What `isokernel` exports of families. */
export type { BufferDescription } from './buffers.js';
export { type CallDefinition, type CallPlan, type FamilyCall, familyCall, type IndexRule } from './call.js';
export { family, type Family } from './family.js';
export { memoised } from './memo.js';
export type { Size } from './space.js';
export type { Arithmetic, Real } from './specification.js';
export { pickTiling } from './tilings.js';
export { decodeTuning, tunedTiling, type Tuning } from './tuned.js';
