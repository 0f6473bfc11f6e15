/** A user's project in small, for shards.test.ts. */
import { defineConfig } from 'vitest/config';
import { shardSweeps } from '../../../laws/vitest/index.js';

export default defineConfig({
  plugins: [shardSweeps()],
  test: { include: ['test/laws/sharded/*.spec.ts'], maxWorkers: 1 },
});
