import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

test('ill-typed expressions do not compile, and each gets a short message', () => {
  const file = fileURLToPath(new URL('mistakes.ts', import.meta.url));
  const root = fileURLToPath(new URL('../..', import.meta.url));
  const { compilerOptions } = JSON.parse(readFileSync(`${root}/tsconfig.json`, 'utf8'));
  const { options } = ts.parseJsonConfigFileContent({ compilerOptions, files: [file] }, ts.sys, root);
  const program = ts.createProgram([file], options);
  const source = program.getSourceFile(file)!;
  const errors = program.getSemanticDiagnostics(source).map(({ start, messageText }) => ({
    line: source.getLineAndCharacterOfPosition(start!).line,
    message: ts.flattenDiagnosticMessageText(messageText, '\n'),
  }));
  const marked = source.text.split('\n').flatMap((text, line) => (/; \/\/ /.test(text) ? [line] : []));
  expect(errors.map(({ line }) => line)).toEqual(marked);
  for (const { message } of [...errors.slice(0, 2), ...errors.slice(-6)])
    expect(message.length, message).toBeLessThan(400);
  for (const { message } of errors) expect(message.length, message).toBeLessThan(700);
});
