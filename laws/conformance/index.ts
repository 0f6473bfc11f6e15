/** The executor conformance suite. */
export { type ConformanceOptions, type ConformanceReport, conformance } from './conformance.js';
