/** `isokernel/trace`: wraps an executor to record, count, time or fail its commands. */
export { chromeTrace } from './chrome.js';
export { trace, type Trace, type TraceEntry, type TraceOptions } from './trace.js';
