import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import build from '../../tsconfig.build.json' with { type: 'json' };

/** Imports that are there when the module runs. Types may refer to each other in a circle, as `Exp` and `Ref` do. */
function importsOf(file: string, text: string) {
  return ts
    .createSourceFile(file, text, ts.ScriptTarget.Latest)
    .statements.flatMap((node) => {
      if (ts.isImportDeclaration(node)) return node.importClause?.isTypeOnly ? [] : [node.moduleSpecifier];
      return ts.isExportDeclaration(node) && !node.isTypeOnly ? (node.moduleSpecifier ?? []) : [];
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

test('no module of the package imports itself in a circle', () => {
  const files = build.include
    .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => join(folder, name)))
    .filter((file) => file.endsWith('.ts'));
  expect(files).toContain('src/index.ts');
  expect(cyclesIn(Object.fromEntries(files.map((file) => [file, readFileSync(file, 'utf8')])))).toEqual([]);
});
