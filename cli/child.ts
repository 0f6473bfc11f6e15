/** Runs the user's command with our terminal, passes signals on to it, and follows how it ends. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { InputError } from '../laws/target.js';

export interface Child {
  /** Absent while it runs. After a signal it is 128 and the signal's number, as in a shell. */
  readonly status: number | undefined;
  /** Whether a signal came after it had ended, and so was meant for us. */
  readonly isInterrupted: boolean;
  /** Stops taking signals, and ends the command if it still runs. */
  readonly release: () => void;
}

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** With `sparesStdout`, what it prints there goes to stderr. */
export async function startChild(
  [file = '', ...args]: readonly string[],
  env: NodeJS.ProcessEnv,
  sparesStdout: boolean,
): Promise<Child> {
  if (file === '') throw new InputError('The command to run is empty.');
  const child = spawn(file, args, { env, stdio: ['inherit', sparesStdout ? 2 : 'inherit', 'inherit'] });
  const state = { status: undefined as number | undefined, isInterrupted: false, release };
  child.on('exit', (code, signal) => (state.status ??= code ?? 128 + constants.signals[signal ?? 'SIGKILL']));

  function pass(signal: NodeJS.Signals): void {
    // A terminal sends its keys' signals to the command too, and a second Ctrl-C means more than one.
    const isFromKeys = (signal === 'SIGINT' || signal === 'SIGQUIT') && isatty(0);
    if (state.status === undefined) return void (isFromKeys || child.kill(signal));
    state.isInterrupted = true;
    if (state.status === 0) state.status = 128 + constants.signals[signal];
  }
  function release(): void {
    for (const signal of SIGNALS) process.off(signal, pass);
    child.kill();
  }

  await once(child, 'spawn').catch((error: NodeJS.ErrnoException) => {
    throw new InputError(
      `Cannot run ${file}: ${error.code === 'ENOENT' ? 'there is no such command' : error.code === 'EACCES' ? 'it is not executable. Run a script with node' : error.message}.`,
    );
  });
  for (const signal of SIGNALS) process.on(signal, pass);
  return state;
}
