import { defineConfig } from 'vite';
import { manual } from './manual.js';

/** No `eval`, no inline script and no other origin. The editor adds its styles as elements. */
export const policy = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:";

export default defineConfig({
  base: './',
  plugins: [manual()],
  resolve: { tsconfigPaths: true },
  // The scan does not follow `new Worker`, and a dependency that is found late reloads the page.
  optimizeDeps: { entries: ['index.html', 'engine/worker.ts'] },
  worker: { format: 'es' },
  build: { chunkSizeWarningLimit: 1000 },
  preview: { headers: { 'Content-Security-Policy': policy } },
});
