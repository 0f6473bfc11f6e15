/** What `NODE_OPTIONS` loads into each thread of a command. A Node that is too old to load the rest runs unchecked, and says so. */
/* eslint-disable @typescript-eslint/no-require-imports */
if (process.features.require_module) (require('./child.js') as typeof import('./child.js')).start();
else
  console.error(
    `isokernel sanitize: ${process.argv.slice(1, 2).join()} is not checked, since this Node cannot require ES modules.`,
  );
