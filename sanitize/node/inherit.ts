/** Keeps the sanitizer in child processes and workers that are given an environment of their own. */
import { ChildProcess } from 'node:child_process';
import { syncBuiltinESMExports } from 'node:module';
import { fileURLToPath } from 'node:url';
import threads from 'node:worker_threads';
import { settingsName } from './spool.js';

type Environment = Readonly<Record<string, string | undefined>>;

/** `--import` would send a CommonJS program through the ES module loader, and so change the order of its promises. */
const flag = `--require ${JSON.stringify(fileURLToPath(new URL('preload.cjs', import.meta.url)))}`;

/** The environment with the sanitizer in it. What is there already wins over `carried`, so that commands can nest. */
export function sanitizing(environment: Environment, carried: Environment): Environment {
  const { NODE_OPTIONS: options = '' } = environment;
  return { ...carried, ...environment, NODE_OPTIONS: options.includes(flag) ? options : `${flag} ${options}`.trim() };
}

export function passOn(): void {
  const names = [settingsName, 'VK_DRIVER_FILES'].filter((name) => name in process.env);
  const carried = Object.fromEntries(names.map((name) => [name, process.env[name]]));

  // `spawn`, `exec`, `execFile` and `fork` all end here. Their synchronous kin have no such place.
  const prototype = ChildProcess.prototype as ChildProcess & { spawn: (options: { envPairs?: string[] }) => unknown };
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const given = Object.fromEntries(
      (options.envPairs ?? []).map((pair) => /^(.[^=]*)=(.*)$/s.exec(pair)?.slice(1) ?? [pair, '']),
    ) as Environment;
    const envPairs = Object.entries(sanitizing(given, carried)).map(([name, value]) => `${name}=${value}`);
    return spawn.call(this, { ...options, envPairs });
  };

  const withEnvironment = (argument: unknown): unknown => {
    const { env } = Object(argument) as { env?: unknown };
    return typeof env === 'object' && env !== null
      ? { ...(argument as object), env: sanitizing(env as Environment, carried) }
      : argument;
  };
  const children = process.getBuiltinModule('node:child_process');
  for (const name of ['spawnSync', 'execSync', 'execFileSync'] as const)
    Reflect.set(
      children,
      name,
      new Proxy(children[name], { apply: (run, self, args) => Reflect.apply(run, self, args.map(withEnvironment)) }),
    );
  Reflect.set(
    threads,
    'Worker',
    new Proxy(threads.Worker, {
      construct: (Worker, args, target) => Reflect.construct(Worker, args.map(withEnvironment), target),
    }),
  );
  syncBuiltinESMExports();
}
