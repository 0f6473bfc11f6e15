import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import tsconfig from './tsconfig.json' with { type: 'json' };

/** Tests and examples import the package by name, and get its sources. */
const alias = Object.entries(tsconfig.compilerOptions.paths).map(([name, [path = '']]) => ({
  find: new RegExp(`^${name.replace('*', '(.*)')}$`),
  replacement: fileURLToPath(new URL('.', import.meta.url)) + path.slice(2).replace('*', '$1'),
}));

/** A file that replaces modules needs a process of its own. The others share one, and so load and warm up the library once. */
const mocking = readdirSync('test', { recursive: true, encoding: 'utf8' })
  .map((name) => `test/${name}`)
  .filter((path) => path.endsWith('.test.ts') && /vi\.(mock|doMock|resetModules)\(/.test(readFileSync(path, 'utf8')));

export default defineConfig({
  resolve: { alias },
  test: {
    // As the package's `node` condition does. The pages that tests build take `resolve` alone.
    alias: [{ find: /^isokernel$/, replacement: fileURLToPath(new URL('lint/runtime/index.ts', import.meta.url)) }],
    projects: [
      {
        extends: true,
        test: { name: 'shared', include: ['{test,examples}/**/*.test.ts'], exclude: mocking, isolate: false },
      },
      { extends: true, test: { name: 'alone', include: mocking } },
    ],
    globalSetup: ['test/support/software-gpu.ts'],
    setupFiles: ['test/support/seed.ts', 'test/support/after-file.ts'],
    unstubGlobals: true,
    pool: 'forks',
    // The evaluator and the printers make much short-lived garbage.
    execArgv: ['--max-semi-space-size=64'],
    // Vitest would leave a core idle, which on a small runner is half of them.
    maxWorkers: availableParallelism(),
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
