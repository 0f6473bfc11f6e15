/** `isokernel/laws`: property tests that hold a kernel to the three laws, and a tuner that times only what passed. */
export { check } from './check.js';
export { type ConformanceOptions, type ConformanceReport, conformance } from './conformance/conformance.js';
export type { CheckOptions, Progress } from './options.js';
export type { Difference } from './compare/comparison.js';
export type { Coverage, Failure, Law, LawCount, Report, SavedCase, TilingResult } from './report.js';
export { showReport } from './show.js';
export type { KernelCheckOptions } from './subject.js';
export { type Timing, tune, type TuneOptions, type TuneReport, UnsavedError } from './tune/tune.js';
export { checkWgsl, type WgslCheckOptions, type WgslReport } from './wgsl.js';
