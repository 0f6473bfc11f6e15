/**
 * `isokernel/sanitize/vitest`, for vitest's `setupFiles`. It gives tests a watched WebGPU, as `isokernel sanitize` does,
 * and fails each test whose dispatches have a finding. Checking comes after the test, so it takes none of its time.
 */
import { afterAll, afterEach, inject } from 'vitest';
import { findDawn, noAdapterError } from '../../interpreters/dawn/gpu.js';
import { readJson } from '../../laws/disk/read.js';
import type { Watcher } from '../capture/watch.js';
import type { CheckingOptions } from '../check/checker.js';
import { decodeBaseline } from '../report/baseline.js';
import { showFault, showGaps } from '../report/show.js';
import { sessionOf } from '../session.js';
import { type Addon, install } from './install.js';

/** What `provide: { isokernelSanitize }` in vitest's configuration may hold. */
export interface SanitizeSetup extends CheckingOptions {
  /** The path of a baseline, from the working directory. */
  readonly baseline?: string;
}

declare module 'vitest' {
  interface ProvidedContext {
    isokernelSanitize?: SanitizeSetup;
  }
}

const options = inject('isokernelSanitize') ?? {};
const baseline = options.baseline === undefined ? [] : decodeBaseline(readJson(options.baseline));
const { watcher, ledger, settle } = sessionOf(options, () => undefined);

/** Without isolation, test files share a thread and its devices. WebGPU is set up once, and reports to the latest file. */
const latest = Symbol.for('isokernel.sanitize.vitest');
const thread = process as { [latest]?: Watcher };
if (thread[latest] === undefined) {
  const dawn = await findDawn();
  if (dawn._tag === 'Left') throw noAdapterError(dawn.left);
  dawn.right.useByDefault();
  const current = (): Watcher['sink'] => (thread[latest] as Watcher).sink;
  const sink: Watcher['sink'] = {
    take: (capture) => current().take(capture),
    count: (...tally) => current().count(...tally),
  };
  install({ ...watcher, sink }, [])((await import('webgpu')) as unknown as Addon);
}
thread[latest] = watcher;

/** How often each fault had occurred when a test was last failed for it. */
const blamed = new Map<string, number>();

async function failOnFindings(): Promise<void> {
  await settle();
  const fresh = ledger
    .report(baseline)
    .findings.filter(({ id, dispatches, warning }) => warning !== true && dispatches !== blamed.get(id));
  for (const { id, dispatches } of fresh) blamed.set(id, dispatches);
  if (fresh.length > 0) throw new Error(fresh.map(showFault).join('\n\n'));
}

/** The budget bounds the time, and a timer could not interrupt the evaluator anyway. */
const noTimeout = 0;

afterEach(failOnFindings, noTimeout);
afterAll(async () => {
  await failOnFindings().finally(() => {
    const { findings, unchecked } = ledger.report(baseline);
    const warnings = findings.filter(({ warning, accepted }) => warning === true && accepted !== true);
    const lines = [...warnings.map(showFault), ...showGaps('isokernel sanitize could not check:', unchecked)];
    if (lines.length > 0) console.warn(lines.join('\n'));
  });
}, noTimeout);
