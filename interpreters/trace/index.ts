/** `isokernel/trace`: wraps an executor to record, count, time or fail its commands. */
export { chromeTrace } from './chrome.js';
export { showKernelTimes } from './table.js';
export type { TimedCommand } from './timed.js';
export { type KernelTime, trace, type Trace, type TraceEntry, type TraceOptions } from './trace.js';
