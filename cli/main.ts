#!/usr/bin/env node
/** The `isokernel` command. */
import { reportFailure } from './failure.js';
import { runCommandLine } from './program.js';

const args = process.argv.slice(2);

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? undefined : 2));
// A user's module can fail at any time, from a timer or a promise of its own.
process.on('uncaughtException', (error) => process.exit(reportFailure(error, args.includes('--json'))));

process.exitCode = await runCommandLine(args);
