/** Builds the package into a folder of its own, and runs its `bin` there under plain `node`, as a user would. */
import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, expect, vi } from 'vitest';
import { transpileInto } from '../support/transpiled.js';

function withNoStack<A extends { stdout: string; stderr: string }>(result: A) {
  expect(result.stdout + result.stderr).not.toMatch(/^\s+at .*:\d+:\d+/m);
  return result;
}

const wordsOf = (args: string | string[]) => (typeof args === 'string' ? args.split(' ').filter(Boolean) : args);

export function commandLine() {
  const root = mkdtempSync(join(tmpdir(), 'isokernel-'));
  // The user's folder is in no package, and has no node_modules above it.
  const [installed, folder] = [join(root, 'installed/node_modules/isokernel'), join(root, 'user')];
  const bin = join(installed, 'dist/cli/main.js');
  beforeAll(async () => {
    await transpileInto(installed);
    symlinkSync(resolve('node_modules'), join(installed, 'node_modules'), 'junction');
    cpSync('test/cli/modules', folder, { recursive: true });
  });
  afterAll(() => rmSync(root, { recursive: true }));

  const noGpu = { VK_DRIVER_FILES: join(folder, 'none.json'), ISOKERNEL_CUDA_LIBRARY: join(folder, 'none.so') };

  function text(args: string | string[], env: NodeJS.ProcessEnv = {}) {
    return new Promise<{ status: unknown; stdout: string; stderr: string }>((done) => {
      const all = { ...process.env, NODE_COMPILE_CACHE: join(root, 'compiled'), ...env };
      execFile(
        process.execPath,
        [bin, ...wordsOf(args)],
        { cwd: folder, env: all, maxBuffer: 2 ** 28 },
        (error, stdout, stderr) => done({ status: error?.code ?? error?.signal ?? 0, stdout, stderr }),
      );
    }).then(withNoStack);
  }

  // The program keeps the `write` that it finds when it loads, so every call shares this record.
  const printed = { stdout: '', stderr: '' };

  /**
   * As `text` with no GPU, but in this process, which saves loading the package for each command. It is not for a user's
   * module, which needs the loader's hooks, nor for a test of which files are inputs, since those add up.
   */
  async function textHere(args: string | string[]) {
    const home = process.cwd();
    for (const [name, value] of Object.entries(noGpu)) vi.stubEnv(name, value);
    const writes = { stdout: process.stdout.write, stderr: process.stderr.write };
    for (const name of ['stdout', 'stderr'] as const) {
      printed[name] = '';
      process[name].write = (chunk, done) => {
        printed[name] += String(chunk);
        if (typeof done === 'function') done();
        return true;
      };
    }
    process.chdir(folder);
    try {
      // Vitest leaves what is under node_modules to Node's own loader.
      const { runCommandLine } = await import(pathToFileURL(join(installed, 'dist/cli/program.js')).href);
      const status: unknown = await runCommandLine(wordsOf(args));
      return withNoStack({ status, ...printed });
    } finally {
      process.chdir(home);
      process.stdout.write = writes.stdout;
      process.stderr.write = writes.stderr;
      vi.unstubAllEnvs();
    }
  }

  const asJson = (run: typeof text) => async (args: string | string[], env?: NodeJS.ProcessEnv) => {
    const { status, stdout, stderr } = await run([...wordsOf(args), '--json'], env);
    return { status, stderr, ...JSON.parse(stdout) };
  };

  const path = (name: string) => join(folder, name);
  const write = (name: string, contents: string | Uint8Array) => writeFileSync(path(name), contents);
  return { bin, noGpu, text, json: asJson(text), textHere, jsonHere: asJson(textHere), path, write };
}
