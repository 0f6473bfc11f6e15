/**
 * The API report: every export of every entry point, and every declaration that one of them mentions, as the built
 * .d.ts files have them, less comments and private members. `npm run api` writes it, and with --check a difference is
 * a failure. Either way, so is an export with no doc comment.
 */
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import manifest from '../../package.json' with { type: 'json' };

const root = fileURLToPath(new URL('../..', import.meta.url));
const reportFile = join(root, 'test/package/api.txt');

const entries = Object.entries(manifest.exports).flatMap(([path, target]) =>
  typeof target === 'string' ? [] : [{ name: manifest.name + path.slice(1), file: join(root, target.types) }],
);
const program = ts.createProgram(
  entries.map(({ file }) => file),
  { module: ts.ModuleKind.NodeNext, noLib: true, types: [] },
);
const checker = program.getTypeChecker();
const printer = ts.createPrinter({ removeComments: true, newLine: ts.NewLineKind.LineFeed });

const resolved = (symbol: ts.Symbol) =>
  symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
const isOurs = (node: ts.Node) => node.getSourceFile().fileName.startsWith(join(root, 'dist'));
const isTopLevel = (node: ts.Node) => ts.isVariableDeclaration(node) || (node.parent && ts.isSourceFile(node.parent));
const declarationsOf = (symbol: ts.Symbol) => (symbol.declarations ?? []).filter(isOurs).filter(isTopLevel);

function print(node: ts.Node) {
  const text = printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile());
  return (ts.isVariableDeclaration(node) ? `const ${text};` : text)
    .replace(/^(export )?(declare )?/, '')
    .replace(/^ +(private .*|#private;)\n/gm, '')
    .replace(/import\("\.[^"]*"\)\./g, '');
}

const textOf = (symbol: ts.Symbol) => declarationsOf(symbol).map(print).join('\n');

/** A set's iteration reaches what is added during it, so this ends with everything that can be reached. */
const reached = new Set<ts.Symbol>();
function reach(node: ts.Node) {
  const symbol = ts.isIdentifier(node) ? checker.getSymbolAtLocation(node) : undefined;
  if (symbol !== undefined && declarationsOf(resolved(symbol)).length > 0) reached.add(resolved(symbol));
  node.forEachChild(reach);
}

const undocumented: string[] = [];
const sections = entries.map(({ name, file }) => {
  const source = program.getSourceFile(file);
  if (source === undefined) throw new Error(`${file} is missing: run \`npm run build\`.`);
  const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(source)!);
  const texts = exported
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .map((alias) => {
      const symbol = resolved(alias);
      reached.add(symbol);
      if (symbol.getDocumentationComment(checker).length === 0) undocumented.push(`${alias.name}, of ${name}`);
      return `// ${alias.name}${alias.declarations?.some(ts.isTypeOnlyExportDeclaration) ? ' (type)' : ''}\n${textOf(symbol)}`;
    });
  const augmentations = source.statements.filter(ts.isModuleDeclaration);
  return {
    title: `${name}: ${exported.length} exports`,
    texts: [...texts, ...augmentations.map(print)],
    augmentations,
  };
});

const exportCount = reached.size;
sections.flatMap(({ augmentations }) => augmentations).forEach(reach);
for (const symbol of reached) declarationsOf(symbol).forEach(reach);
const mentioned = {
  title: 'Mentioned above, but not exported',
  texts: [...reached].slice(exportCount).map(textOf).sort(),
};

const report = [...sections, mentioned]
  .map(({ title, texts }) => `==== ${title}\n\n${texts.join('\n\n')}\n`)
  .join('\n');

if (!process.argv.includes('--check')) writeFileSync(reportFile, report);
else if (readFileSync(reportFile, 'utf8') !== report) {
  spawnSync('diff', ['-u', reportFile, '-'], { input: report, stdio: ['pipe', 'inherit', 'inherit'] });
  console.error('The API has changed. If that is meant, run `npm run api` and commit test/package/api.txt.');
  process.exitCode = 1;
}
if (undocumented.length > 0) {
  console.error(`These exports have no doc comment:\n  ${undocumented.join('\n  ')}`);
  process.exitCode = 1;
}
