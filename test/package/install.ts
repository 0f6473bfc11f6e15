/**
 * Installs the package as a user would, into two empty projects: from `npm pack` with koffi, and from a git URL
 * without it. In each, node, the command line, tsc, vitest and Vite run the files of ./project. The tarball is of dist/
 * as it stands, so build first; the git URL gives the last commit. The tools are this clone's, linked in.
 */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { checkPackage, createPackageFromTarballData } from '@arethetypeswrong/core';
import { publint } from 'publint';
import { formatMessage } from 'publint/utils';
import manifest from '../../package.json' with { type: 'json' };
import { launch, open, serve } from '../browser/support.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), 'isokernel-install-'));
const doubled = '2,4,6';

async function sh(cwd: string, command: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(command, args, { cwd }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout.trim();
}

const passed = (path: string, what: string) =>
  console.log(`ok  ${basename(path)}: ${what} (at ${Math.round(process.uptime())} s)`);

async function lintTarball(file: string) {
  const bytes = new Uint8Array(readFileSync(file));
  const { messages, pkg } = await publint({ pack: { tarball: bytes.buffer }, level: 'warning' });
  assert.deepEqual(
    messages.map((message) => formatMessage(message, pkg)),
    [],
  );
  const analysis = await checkPackage(createPackageFromTarballData(bytes));
  assert.ok(analysis.types);
  // The package is ESM only. These are what attw's profile of that name leaves out.
  const problems = analysis.problems.filter(
    (problem) => !('resolutionKind' in problem && ['node10', 'node16-cjs'].includes(problem.resolutionKind)),
  );
  assert.deepEqual(problems, []);
  passed(file, 'publint and attw');
}

async function install(name: string, source: string, { koffi }: { koffi: boolean }) {
  const project = join(scratch, name);
  cpSync(join(root, 'test/package/project'), project, { recursive: true });
  writeFileSync(join(project, 'package.json'), JSON.stringify({ name, private: true, type: 'module' }));
  const flags = ['--prefer-offline', '--no-audit', '--no-fund', koffi ? '--include=optional' : '--omit=optional'];
  await sh(project, 'npm', 'install', source, ...flags);
  assert.equal(existsSync(join(project, 'node_modules/koffi')), koffi);
  for (const tool of ['vitest', 'vite', 'eslint', '@types/node']) {
    const link = join(project, 'node_modules', tool);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(root, 'node_modules', tool), link);
  }
  const specifiers = Object.keys(manifest.exports).filter((path) => path !== './package.json');
  const imports = specifiers.map((path) => `import 'isokernel${path.slice(1)}';\n`);
  writeFileSync(join(project, 'entries.ts'), imports.join(''));
  passed(project, 'npm install');
  return project;
}

const tool = (project: string, bin: string, ...args: string[]) =>
  sh(project, join(root, 'node_modules/.bin', bin), ...args);

async function compile(project: string, module: string, ...args: string[]) {
  const flags = ['--strict', '--target', 'es2022', '--types', 'node', '--declaration', '--outDir', 'out'];
  await tool(project, 'tsc', ...flags, '--module', module, 'node.ts', ...args);
  passed(project, `tsc --module ${module}`);
}

async function useInNode(project: string, { koffi }: { koffi: boolean }) {
  const results = JSON.parse(await sh(project, 'node', 'out/node.js'));
  assert.equal(results.cpu, doubled);
  // Without koffi, Dawn finds only a Vulkan loader that is the system's own.
  assert.match(results.webgpu, koffi ? /^2,4,6$/ : /^2,4,6$|koffi/);
  assert.match(results.cuda, koffi ? /^2,4,6$|^no-driver|^no-device/ : /^unavailable.*koffi/);
  const bin = join(project, 'node_modules/.bin/isokernel');
  assert.equal(JSON.parse(await sh(project, bin, 'check', './double.ts', '--cases', '4', '--json')).ok, true);
  passed(project, 'node and the command line');
  await tool(project, 'vitest', 'run', 'double.spec.ts');
  passed(project, 'vitest');
}

async function useInPage(project: string) {
  // An empty `resolve` leaves out this clone's aliases.
  const site = await serve(project, { resolve: {} });
  try {
    await using browser = await launch();
    const { page, problems } = await open(browser, site.url);
    assert.equal(await page.locator('output:not(:empty)').textContent(), doubled);
    assert.deepEqual(problems, []);
  } finally {
    await site.close();
  }
  passed(project, 'Vite and Chromium');
}

async function fromTarball() {
  const file = join(
    scratch,
    await sh(root, 'npm', 'pack', '--ignore-scripts', '--silent', '--pack-destination', scratch),
  );
  const project = await install('tarball', file, { koffi: true });
  // With no --skipLibCheck, this checks the package's own declarations too.
  await compile(project, 'nodenext', 'library.ts', 'entries.ts');
  await useInNode(project, { koffi: true });
  await useInPage(project);
  await lintTarball(file);
}

async function fromGit() {
  const project = await install('git', `git+${pathToFileURL(root).href}`, { koffi: false });
  await compile(project, 'preserve', '--skipLibCheck', 'page.ts', 'double.spec.ts');
  await useInNode(project, { koffi: false });
  await useInPage(project);
}

const outcomes = await Promise.allSettled([fromTarball(), fromGit()]);
rmSync(scratch, { recursive: true, force: true });
for (const outcome of outcomes) if (outcome.status === 'rejected') console.error(outcome.reason);
if (outcomes.some(({ status }) => status === 'rejected')) process.exitCode = 1;
