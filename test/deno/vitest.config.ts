/** What `npm run test:deno` runs: the shared tests that try a WGSL compiler, and this folder's own. */
import base from '../../vitest.config.js';

const include = ['test/language/*.test.ts', 'test/cts/cts.test.ts', 'test/host/edges.test.ts', 'test/deno/*.spec.ts'];

const own = { include, projects: undefined, isolate: false, globalSetup: [], execArgv: [] };

export default { ...base, test: { ...base.test, ...own } };
