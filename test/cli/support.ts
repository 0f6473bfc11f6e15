/** Builds the package into a folder of its own, and runs its `bin` there under plain `node`, as a user would. */
import { execFile, execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';

export function commandLine() {
  const root = mkdtempSync(join(tmpdir(), 'isokernel-'));
  // The user's folder is in no package, and has no node_modules above it.
  const [installed, folder] = [join(root, 'package'), join(root, 'user')];
  const bin = join(installed, 'dist/cli/main.js');
  beforeAll(() => {
    mkdirSync(installed);
    cpSync('package.json', join(installed, 'package.json'));
    symlinkSync(resolve('node_modules'), join(installed, 'node_modules'), 'junction');
    const flags = [
      '-p',
      'tsconfig.build.json',
      '--noCheck',
      '--declaration',
      'false',
      '--outDir',
      join(installed, 'dist'),
    ];
    execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...flags]);
    cpSync('test/cli/modules', folder, { recursive: true });
  });
  afterAll(() => rmSync(root, { recursive: true }));

  function text(args: string | string[], env: NodeJS.ProcessEnv = {}) {
    const words = typeof args === 'string' ? args.split(' ').filter(Boolean) : args;
    return new Promise<{ status: unknown; stdout: string; stderr: string }>((done) => {
      const options = { cwd: folder, env: { ...process.env, ...env }, maxBuffer: 2 ** 28 };
      execFile(process.execPath, [bin, ...words], options, (error, stdout, stderr) =>
        done({ status: error?.code ?? error?.signal ?? 0, stdout, stderr }),
      );
    }).then((result) => {
      expect(result.stdout + result.stderr).not.toMatch(/^\s+at .*:\d+:\d+/m);
      return result;
    });
  }

  async function json(args: string | string[], env?: NodeJS.ProcessEnv) {
    const { status, stdout, stderr } = await text(
      typeof args === 'string' ? `${args} --json` : [...args, '--json'],
      env,
    );
    return { status, stderr, ...JSON.parse(stdout) };
  }

  const path = (name: string) => join(folder, name);
  const write = (name: string, contents: string | Uint8Array) => writeFileSync(path(name), contents);
  return { bin, text, json, path, write };
}
