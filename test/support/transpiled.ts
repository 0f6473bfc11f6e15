/** The package with its types stripped, for tests that run it under plain `node`. */
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { transformWithOxc } from 'vite';
import build from '../../tsconfig.build.json' with { type: 'json' };

export async function transpileInto(installed: string) {
  cpSync('package.json', join(installed, 'package.json'));
  const files = build.include.flatMap((folder) =>
    readdirSync(folder, { recursive: true }).map((file) => join(folder, String(file))),
  );
  for (const file of files.filter((name) => /\.c?ts$/.test(name))) {
    const target = join(installed, 'dist', file.replace(/ts$/, 'js'));
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(target, (await transformWithOxc(readFileSync(file, 'utf8'), file, { sourcemap: false })).code);
  }
}
