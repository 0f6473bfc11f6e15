#!/usr/bin/env node
/** The `isokernel` command. */
import { fileError } from '../laws/disk/error.js';
import { reportFailure } from './failure.js';
import { runCommandLine, wantsJson } from './program.js';

const args = process.argv.slice(2);

// A reader that has seen enough, such as `head`, is no failure, and changes no status.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') process.exit(reportFailure(fileError('write', 'to stdout', error), false));
});
// A user's module can fail at any time, from a timer or a promise of its own.
process.on('uncaughtException', (error) => process.exit(reportFailure(error, wantsJson(args))));

process.exitCode = await runCommandLine(args);
