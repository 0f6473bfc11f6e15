/** What a driver does with the findings of a dispatch. */
import type { Finding } from '../../ir/finding.js';
import { kernelError } from '../error.js';
import type { ExecutorOptions } from './driver.js';

/** Hands a dispatch's findings to the user's handler; without one, any but warnings fail the program. */
export function reportFindings(options: ExecutorOptions, kernel: string, findings: readonly Finding[]): void {
  if (options.onFinding !== undefined) for (const finding of findings) options.onFinding(finding);
  else if (findings.some(({ warning }) => warning !== true)) throw kernelError('finding', kernel, findings);
}
