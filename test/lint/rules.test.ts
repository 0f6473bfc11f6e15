import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { Linter } from 'eslint';
import { recommended } from 'isokernel/eslint';
import typescript from 'typescript';
import ts from 'typescript-eslint';
import { expect, test } from 'vitest';

const file = resolve('test/lint/fixture.ts');
const text = readFileSync(file, 'utf8');

const lint = (parserOptions: object) =>
  new Linter().verify(
    text,
    [{ files: ['**/*.ts'], languageOptions: { parser: ts.parser, parserOptions } }, recommended],
    file,
  );

test('the rules report each marked line and nothing else, and offer the yield*', () => {
  const { config } = typescript.readConfigFile('tsconfig.json', typescript.sys.readFile);
  const { options } = typescript.parseJsonConfigFileContent(config, typescript.sys, process.cwd());
  const messages = lint({
    programs: [typescript.createProgram([file], { ...options, types: [], lib: ['lib.es2023.d.ts'] })],
  });
  const marked = text
    .split('\n')
    .flatMap((line, i) => [...line.matchAll(/; \/\/ (\w+)$/g)].map(([, id]) => [i + 1, id]));
  expect(marked).toHaveLength(24);
  expect(messages.map(({ line, messageId }) => [line, messageId])).toEqual(marked);
  const repairs = messages
    .filter(({ messageId }) => /dropped|bare|returned/.test(messageId!))
    .map(({ fix, suggestions }) => (fix ?? suggestions?.[0]?.fix)?.text);
  expect(repairs).toEqual(['yield* ', '*', 'yield* ', undefined, undefined, 'yield* ', 'yield* ']);
});

test('without type information they say what to turn on', () => {
  expect(() => lint({})).toThrow(/needs type information/);
});
