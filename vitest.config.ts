import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import tsconfig from './tsconfig.json' with { type: 'json' };

/** Tests and examples import the package by name, and get its sources. */
const alias = Object.entries(tsconfig.compilerOptions.paths).map(([name, [path = '']]) => ({
  find: new RegExp(`^${name.replace('*', '(.*)')}$`),
  replacement: fileURLToPath(new URL('.', import.meta.url)) + path.slice(2).replace('*', '$1'),
}));

export default defineConfig({
  resolve: { alias },
  test: {
    // As the package's `node` condition does. The pages that tests build take `resolve` alone.
    alias: [{ find: /^isokernel$/, replacement: fileURLToPath(new URL('lint/runtime/index.ts', import.meta.url)) }],
    include: ['test/**/*.test.ts', 'examples/**/*.test.ts'],
    globalSetup: ['test/support/software-gpu.ts'],
    setupFiles: ['test/support/seed.ts'],
    pool: 'forks',
    // Vitest would leave a core idle, which on a small runner is half of them.
    maxWorkers: availableParallelism(),
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
