import fc from 'fast-check';
import { parseJson } from 'isokernel/formats';
import { expect, test } from 'vitest';
import { right } from './support.js';

const typed = '{ // Größe\r\n  "größe": [1, -2.5e1, /* none */ null,],\r\n}\r\n';
const utf16 = (text: string) => Buffer.from(text, 'utf16le');

test.each([
  ['UTF-8', Buffer.from(typed)],
  ['UTF-8 with a byte-order mark', Buffer.from(`\uFEFF${typed}`)],
  ['UTF-16LE', utf16(`\uFEFF${typed}`)],
  ['UTF-16BE', utf16(`\uFEFF${typed}`).swap16()],
  ['an ArrayBuffer', new TextEncoder().encode(typed).buffer],
  ['a string', `\uFEFF${typed}`],
])('comments and trailing commas are read from %s', (_, contents) => {
  expect(right(parseJson(contents))).toEqual({ größe: [1, -25, null] });
});

test('it agrees with JSON.parse on plain JSON', () => {
  const agrees = (text: string) => void expect(right(parseJson(text))).toEqual(JSON.parse(text));
  fc.assert(fc.property(fc.json(), agrees), { seed: 1 });
  expect(Object.keys(right(parseJson('{"__proto__": {"a": 1}}')) as object)).toEqual(['__proto__']);
});

test('bytes of another encoding do no harm in a comment', () => {
  expect(right(parseJson(Buffer.from('[1] // Größe', 'latin1')))).toEqual([1]);
});

test.each([
  ['{\n"a": 1\n"b": 2}', /^x.json:3: .*expected a comma/],
  ['{"a": 1,\r"a": 2}', /^x.json:2: "a" is given twice/],
  ['[1,\r\nNaN]', /^x.json:2: JSON has no NaN/],
  ["{'a': 1}", /text in double quotes, got "'a'"/],
  ['["C:\\data"]', /write a path with \//],
  ['[1e999]', /"1e999" is too large/],
  ['[1,\n2', /^x.json:2: .*got the end of the file/],
  ['{} {}', /expected the end of the file/],
  [' \n', /the file is empty/],
  ['['.repeat(100_000), /nests more than 1000 deep/],
  [Buffer.from('[\n"größe"]', 'latin1'), /^x.json:2: .*not UTF-8/],
  [utf16('[1]'), /not text.*UTF-16 with no byte-order mark/],
])('fault %# is named, with its line', (contents, message) => {
  expect(parseJson(contents, 'x.json')).toMatchObject({ left: { message: expect.stringMatching(message) } });
});
