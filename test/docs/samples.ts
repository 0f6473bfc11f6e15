/**
 * The `ts` blocks of the README and the manual. Each is a whole module. One whose first line is `// name.ts` gets that
 * name, so that later blocks of its page can import it.
 */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Sample {
  readonly page: string;
  /** The line of the page that holds the opening fence. */
  readonly line: number;
  readonly name: string;
  readonly code: string;
}

export const pages = ['README.md', ...readdirSync('docs').map((name) => join('docs', name))].filter(
  (page) => page.endsWith('.md') && existsSync(page),
);

export function samplesOf(page: string): Sample[] {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(/^( *)```(?:ts|typescript)\n([^]*?)^\1```$/gm)].map(({ 2: code = '', index }) => {
    const line = text.slice(0, index).split('\n').length;
    return { page, line, code, name: /^\/\/ ([\w.-]+\.ts)\n/.exec(code)?.[1] ?? `line-${line}.ts` };
  });
}

/** The numbers and booleans of a text, so that `[2, 4]` agrees with `Float32Array(2) [ 2, 4 ]`. */
export const valuesIn = (text: string) =>
  (text.replace(/\w+Array(\(\d+\))?/g, '').match(/-?\b\d+(\.\d+)?|\b(true|false)\b/g) ?? []).join(' ');

/** What a sample says that it prints, in comments such as `console.log(y); // [2, 4]`. A comment in prose claims nothing. */
export const claimsOf = ({ code }: Sample) =>
  [...code.matchAll(/^console\.log\(.*; \/\/ ((?:\w+Array |\{ \w+: )?(?:[-\d.,[\] }]|true|false)+)$/gm)].map(
    ([, claim = '']) => valuesIn(claim),
  );
