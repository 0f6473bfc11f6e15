/** The package with its types stripped, installed in a project that holds the test programs. */
import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { transpileInto } from '../support/transpiled.js';

export function installedProject() {
  const root = mkdtempSync(join(tmpdir(), 'isokernel-'));
  // A space in the path must survive NODE_OPTIONS.
  const project = join(root, 'a project');
  const installed = join(project, 'node_modules/isokernel');
  const path = (name: string) => join(project, name);
  beforeAll(async () => {
    cpSync('test/sanitize/programs', project, { recursive: true });
    symlinkSync(resolve('node_modules'), join(root, 'node_modules'), 'junction');
    await transpileInto(installed);
  });
  afterAll(() => rmSync(root, { recursive: true }));

  function node(args: string[], started?: (child: ReturnType<typeof execFile>) => void) {
    return new Promise<{ status: unknown; stdout: string; stderr: string }>((done) => {
      const child = execFile(process.execPath, args, { cwd: project }, (error, stdout, stderr) =>
        done({ status: error?.code ?? error?.signal ?? 0, stdout, stderr }),
      );
      started?.(child);
    });
  }
  const isokernel = (args: string, started?: Parameters<typeof node>[1]) =>
    node([join(installed, 'dist/cli/main.js'), ...args.split(' ')], started);
  return { node, isokernel, path, read: (name: string) => readFileSync(path(name), 'utf8') };
}
