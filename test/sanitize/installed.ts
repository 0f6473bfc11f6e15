/** The package with its types stripped, installed in a project that holds the test programs. */
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { transformWithOxc } from 'vite';
import { afterAll, beforeAll } from 'vitest';
import build from '../../tsconfig.build.json' with { type: 'json' };

export function installedProject() {
  const root = mkdtempSync(join(tmpdir(), 'isokernel-'));
  // A space in the path must survive NODE_OPTIONS.
  const project = join(root, 'a project');
  const installed = join(project, 'node_modules/isokernel');
  const path = (name: string) => join(project, name);
  beforeAll(async () => {
    cpSync('test/sanitize/programs', project, { recursive: true });
    cpSync('package.json', join(installed, 'package.json'));
    symlinkSync(resolve('node_modules'), join(root, 'node_modules'), 'junction');
    const files = build.include.flatMap((folder) =>
      readdirSync(folder, { recursive: true }).map((file) => join(folder, String(file))),
    );
    for (const file of files.filter((name) => /\.c?ts$/.test(name))) {
      const target = join(installed, 'dist', file.replace(/ts$/, 'js'));
      mkdirSync(dirname(target), { recursive: true });
      writeFileSync(target, (await transformWithOxc(readFileSync(file, 'utf8'), file, { sourcemap: false })).code);
    }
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
