import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import build from '../../tsconfig.build.json' with { type: 'json' };

/** Outside src/gpu, types may refer to each other in a circle, as `Exp` and `Ref` do, so their imports are left out. */
function importsOf(file: string, text: string) {
  const counts = (isTypeOnly = false) => !isTypeOnly || file.startsWith(join('src', 'gpu'));
  return ts
    .createSourceFile(file, text, ts.ScriptTarget.Latest)
    .statements.flatMap((node) => {
      if (ts.isImportDeclaration(node)) return counts(node.importClause?.isTypeOnly) ? [node.moduleSpecifier] : [];
      return ts.isExportDeclaration(node) && counts(node.isTypeOnly) ? (node.moduleSpecifier ?? []) : [];
    })
    .map((specifier) => (specifier as ts.StringLiteral).text)
    .filter((path) => path.startsWith('.'))
    .map((path) => join(dirname(file), path.replace(/\.js$/, '.ts')));
}

function cyclesIn(sources: Record<string, string>) {
  const [cycles, seen] = [[] as string[], new Set<string>()];
  function visit(file: string, path: string[]) {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(' > '));
    if (seen.has(file)) return;
    seen.add(file);
    for (const imported of importsOf(file, sources[file] ?? '')) visit(imported, [...path, file]);
  }
  for (const file of Object.keys(sources)) visit(file, []);
  return cycles;
}

test('a cycle is found, through a re-export too', () => {
  const sources = { 'a.ts': "import { b } from './in/b.js'", 'in/b.ts': "export * from '../a.js'" };
  expect(cyclesIn(sources)).toEqual(['a.ts > in/b.ts > a.ts']);
});

test('in src/gpu a cycle of types is found too', () => {
  const types = (folder: string) => ({
    [`${folder}/a.ts`]: "import type { B } from './b.js'",
    [`${folder}/b.ts`]: "export type { A } from './a.js'",
  });
  expect([cyclesIn(types('src/gpu')).length, cyclesIn(types('src/shader')).length]).toEqual([1, 0]);
});

test('no module of the package imports itself in a circle', () => {
  const files = build.include
    .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => join(folder, name)))
    .filter((file) => file.endsWith('.ts'));
  expect(files).toContain('src/index.ts');
  expect(cyclesIn(Object.fromEntries(files.map((file) => [file, readFileSync(file, 'utf8')])))).toEqual([]);
});
