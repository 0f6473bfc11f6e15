/** The commands and their options. A command's code loads only when it is chosen, so that help and errors come at once. */
import { createRequire } from 'node:module';
import { Command, CommanderError, Option } from 'commander';
import { reportFailure, Status } from './failure.js';
import {
  abilityOptions,
  backendOptions,
  grad,
  json,
  lawOptions,
  type Options,
  runOptions,
  sanitizeOptions,
  single,
  targetOptions,
  tuneOptions,
} from './options.js';
import { InputError } from '../laws/target.js';
import type { Target } from './target.js';
import { print, reserveStdout } from './terminal.js';

const EPILOGUE = `
A target is a library kernel's name, such as matmul; a .ts or .js module that exports a kernel or a family; or a .wgsl file.

Exit status: 0 fine; 1 a finding, a refused kernel or a broken law; 2 bad usage, or a file that cannot be read or written;
3 a back end that was asked for is missing.`;

type TargetCommand = (target: Target, options: Options) => Promise<Status>;

function programWith(finish: (status: number) => void): Command {
  const { version } = createRequire(import.meta.url)('isokernel/package.json') as { version: string };
  const program = new Command('isokernel')
    .description('Runs GPU kernels, checks that every back end agrees at every tiling, and finds the fastest.')
    .version(version)
    .addOption(json())
    .addHelpText('after', EPILOGUE)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: print, outputError: () => undefined })
    .exitOverride();

  const declare = (name: string, description: string, options: Option[]): Command =>
    options.reduce((command, option) => command.addOption(option), program.command(name).description(description));

  const onTarget = (
    name: string,
    description: string,
    options: Option[],
    load: () => Promise<TargetCommand>,
  ): Command =>
    declare(name, description, [...options, ...targetOptions(), ...backendOptions(), ...abilityOptions()])
      .argument('<target>', 'a library kernel, a .ts or .js module, or a .wgsl file')
      .action(async (target: string, _own: unknown, command: Command) => {
        const given = command.optsWithGlobals<Options>();
        const [{ targetOf }, perform] = await Promise.all([import('./targets/index.js'), load()]);
        finish(await perform(await targetOf(target, given), given));
      });

  declare(
    'doctor',
    'list the back ends, their features and limits, and how to get those that are missing',
    backendOptions(),
  ).action(async (_own: unknown, command: Command) => {
    finish(await (await import('./commands/doctor.js')).doctor(command.optsWithGlobals<Options>()));
  });
  onTarget(
    'run',
    'run a kernel once, and print or save its outputs',
    [...runOptions(), grad('add the gradients of the sum of all outputs')],
    async () => (await import('./commands/run.js')).run,
  );
  onTarget(
    'check',
    'hold a kernel to the three laws of parity, over shapes and tilings',
    [...lawOptions(), grad('add the fourth law, on its gradients')],
    async () => (await import('./commands/laws.js')).check,
  );
  onTarget(
    'tune',
    'check, then time the tilings that passed and name the fastest',
    [...lawOptions(), ...tuneOptions()],
    async () => (await import('./commands/laws.js')).tune,
  );
  onTarget(
    'emit',
    'print a kernel',
    [
      new Option('--to <language>', 'what to print it as').choices(['wgsl', 'ptx', 'json', 'ts']).default('wgsl'),
      new Option('--arch <name>', 'the oldest architecture that the PTX must run on (default: sm_75)'),
      single('--free <names>', 'with --to ts: the size and the parameters that stay free at run time, or none'),
      single('--tuning <file>', "with --to ts: take this device's winner from a tuning file"),
      single('--output <file>', 'write it there, and not to stdout'),
      grad('print its forward and reverse modes'),
    ],
    async () => (await import('./commands/emit.js')).emit,
  );
  declare(
    'sanitize',
    'run any Node program or test runner, and check each compute dispatch that it makes',
    sanitizeOptions(),
  )
    .usage('[options] -- <command...>')
    .argument('<command...>', 'the command and its arguments')
    .action(async (words: string[], _own: unknown, command: Command) => {
      finish(await (await import('./commands/sanitize.js')).sanitize(words, command.optsWithGlobals<Options>()));
    });
  return program;
}

/** What follows `--` is another program's. */
export const wantsJson = (args: readonly string[]): boolean =>
  args.slice(0, args.includes('--') ? args.indexOf('--') : undefined).includes('--json');

/** Runs the command that these arguments name. It never rejects. */
export async function runCommandLine(args: readonly string[]): Promise<number> {
  let status: number = Status.fine;
  reserveStdout();
  try {
    await programWith((result) => (status = result)).parseAsync(args, { from: 'user' });
    return status;
  } catch (error) {
    if (!(error instanceof CommanderError)) return reportFailure(error, wantsJson(args));
    if (error.exitCode === 0) return Status.fine;
    const message =
      error.code === 'commander.help' ? 'name one of the commands.' : error.message.replace(/^error: /, '');
    return reportFailure(new InputError(message), wantsJson(args));
  }
}
