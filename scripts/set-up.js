/**
 * Readies a clone for `npm start` and `npm test`: installs the dependencies if any is missing and, with --build,
 * brings dist/ up to date. It is plain JavaScript because it runs before anything is installed. What it prints goes
 * to stderr, so that stdout stays the command's own.
 */
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import process from 'node:process';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

function step(announcement, command) {
  process.stderr.write(`${announcement}\n`);
  const { status } = spawnSync(command, { shell: true, stdio: ['ignore', 2, 2] });
  if (status === 0) return;
  process.stderr.write(`Set-up stopped: \`${command}\` failed.\n`);
  process.exit(status ?? 1);
}

const isInstalled = ([folder, { version, optional }]) =>
  folder === '' ||
  optional === true ||
  (existsSync(join(folder, 'package.json')) && readJson(join(folder, 'package.json')).version === version);

function isBuilt(folder) {
  const sources = existsSync(folder) ? readdirSync(folder, { recursive: true }) : [];
  return sources
    .filter((name) => /(?<!\.d)\.ts$/.test(name))
    .every((name) => {
      const built = statSync(join('dist', folder, name.replace(/ts$/, 'js')), { throwIfNoEntry: false });
      return built !== undefined && built.mtimeMs >= statSync(join(folder, name)).mtimeMs;
    });
}

if (!Object.entries(readJson('package-lock.json').packages).every(isInstalled)) {
  step('Installing the dependencies', 'npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error');
}
if (process.argv.includes('--build') && !readJson('tsconfig.build.json').include.every(isBuilt)) {
  // Running needs no type declarations, and they take most of a build's time.
  step('Building', 'npm run --silent build -- --declaration false');
}
