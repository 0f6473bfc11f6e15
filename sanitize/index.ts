/** `isokernel/sanitize`: checks every compute dispatch of a WebGPU program on the evaluator, in a page, a worker or a test. */
import { watchDevice, watchGpu } from './capture/watch.js';
import type { CheckingOptions } from './check/checker.js';
import { decodeBaseline } from './report/baseline.js';
import type { SanitizerReport } from './report/report.js';
import { sessionOf } from './session.js';

export type { SanitizerFinding, SanitizerGap, SanitizerReport } from './report/report.js';
export { showSanitizerReport } from './report/show.js';

/** The options of `sanitizer`. */
export interface SanitizerOptions extends CheckingOptions {
  /** The parsed JSON of a baseline, or of an earlier report. Its findings are accepted. */
  readonly baseline?: unknown;
}

/** Watches any number of devices, and reports on them together. */
export interface Sanitizer {
  /**
   * Watches a `GPUDevice`, or every device that a `GPU` gives from now on, and returns that same object. Wrap it before
   * the program makes its shaders and bind groups.
   */
  wrap<T extends GPU | GPUDevice>(target: T): T;
  /** Waits for all that has been submitted, and reports on the run so far. */
  report(): Promise<SanitizerReport>;
}

/** A sanitizer that has seen nothing yet. It throws if an option or the baseline is malformed. */
export function sanitizer(options: SanitizerOptions = {}): Sanitizer {
  const baseline =
    options.baseline === undefined ? [] : decodeBaseline({ name: 'The baseline', value: options.baseline });
  const { watcher, ledger, settle } = sessionOf(options, (check) => setTimeout(check));
  return {
    wrap(target) {
      const given = Object(target) as object;
      if ('requestAdapter' in given) watchGpu(target as GPU, watcher);
      else if ('createCommandEncoder' in given) watchDevice(target as GPUDevice, watcher);
      else throw new TypeError(`wrap takes a GPU, such as navigator.gpu, or a GPUDevice; got ${String(target)}.`);
      return target;
    },
    report: () => settle().then(() => ledger.report(baseline)),
  };
}
