/** Spelling things in TypeScript. Names come from users, so each is made safe for the place where it goes. */

const keywords =
  'arguments await break case catch class const continue debugger default delete do else enum eval export extends false ' +
  'finally for function if implements import in instanceof interface let new null package private protected public return ' +
  'static super switch this throw true try typeof undefined var void while with yield';

const isIdentifier = (name: string): boolean => /^[A-Za-z_]\w*$/.test(name);

export const quoted = (text: string): string =>
  `'${JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'")}'`;

export const keyOf = (name: string): string => (isIdentifier(name) ? name : quoted(name));

export const memberOf = (owner: string, name: string): string =>
  isIdentifier(name) ? `${owner}.${name}` : `${owner}[${quoted(name)}]`;

/** Text that cannot end a comment. */
export const remark = (text: string): string => text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, ' ').replaceAll('*/', '* /');

export const template = (text: string): string => `\`${text.replace(/[\\`]|\$\{/g, '\\$&')}\``;

export const indented = (lines: readonly string[]): string[] => lines.map((line) => (line === '' ? '' : `  ${line}`));

/** Indented lines between a first and a last, as one text. */
export const block = (first: string, lines: readonly string[], last = '}'): string =>
  [first, ...indented(lines), last].join('\n');

/** Plain data on one line. */
export function literal(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(literal).join(', ')}]`;
  if (typeof value === 'string') return quoted(value);
  if (typeof value !== 'object' || value === null) return String(value);
  const members = Object.entries(value).filter(([, each]) => each !== undefined);
  return members.length === 0
    ? '{}'
    : `{ ${members.map(([name, each]) => `${keyOf(name)}: ${literal(each)}`).join(', ')} }`;
}

/** Gives out identifiers, in camel case, that differ from each other and from those that are taken. */
export class Names {
  private readonly taken: Set<string>;

  constructor(taken: string) {
    this.taken = new Set(`${keywords} ${taken}`.split(' '));
  }

  fresh(label: string, isType = false): string {
    const camel = (label.match(/[A-Za-z\d]+/g) ?? [])
      .map(
        (word, i) => (i === 0 && !isType ? word.charAt(0).toLowerCase() : word.charAt(0).toUpperCase()) + word.slice(1),
      )
      .join('');
    const stem = /^(?!GPU)[A-Za-z]/.test(camel) ? camel : `${isType ? 'My' : 'my'}${camel}`;
    let name = stem;
    for (let count = 2; this.taken.has(name); count++) name = `${stem}${count}`;
    this.taken.add(name);
    return name;
  }
}
