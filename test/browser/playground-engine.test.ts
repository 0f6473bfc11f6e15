/** What the playground's worker says, tested with no browser. */
import { deflateSync } from 'node:zlib';
import { EditorState } from '@codemirror/state';
import { browser } from 'isokernel/browser';
import { expect, onTestFinished, test, vi } from 'vitest';
import { asUnstable, varies } from '../../laws/judge/undecided.js';
import { mismatch } from '../../laws/judge/verdict.js';
import { forPage } from '../../playground/engine/advice.js';
import { checkTexts, refusalOf } from '../../playground/engine/check.js';
import { draftCase } from '../../playground/engine/draft.js';
import { Mark, type Texts } from '../../playground/engine/protocol.js';
import { Scalars } from '../../playground/engine/scalars.js';
import { examples } from '../../playground/examples/index.js';
import { highlighting } from '../../playground/view/language.js';
import { Drafts } from '../../playground/work/drafts.js';
import { fragmentOf, textsIn } from '../../playground/work/link.js';
import { textsInFiles } from '../../playground/work/texts.js';
import { shaderOf, swept, tenfold, textsOf } from './playground-cases.js';

const tilingsOf = async (texts: Texts) => (await checkTexts(texts)).checked.cases[0]!.tilings;

test.each([
  ['Matmul, wrong at some tilings', '6 of 15 tilings break a law'],
  ['Row sums, for subgroups of 32', '3 of 3 tilings break a law'],
  ['Mandelbrot, right everywhere', 'No fault was found, and results were not checked but against one another'],
])('the example "%s" is as its name says', async (name, headline) => {
  expect((await checkTexts(examples[name]!)).checked.headline).toBe(headline);
});

test('marks the very scalars that are wrong, in every wrong buffer, and shows them exactly', async () => {
  const shader = `struct Pair { n: u32, v: vec2f }
    @group(0) @binding(0) var<storage, read_write> a: array<Pair, 2>;
    @group(0) @binding(1) var<storage, read_write> b: array<u32, 3>;
    @compute @workgroup_size(1) fn main() { a[0] = Pair(1, vec2(0.1, 2)); a[1] = Pair(2, vec2(3, 4)); b[1] = 4294967295; }`;
  const wanted = {
    a: [
      { n: 1, v: [0.1, 2] },
      { n: 2, v: [3, 5] },
    ],
    b: [7, 4294967295, null],
  };
  const { detailAt } = await checkTexts(textsOf(shader, { buffers: {}, outputs: ['b'], expect: wanted }));
  const shown = detailAt(0, {}).outputs.flatMap((buffer) => {
    const { bytes, marks } = buffer.columns[0]!;
    const scalars = new Scalars(buffer, bytes.length);
    return scalars.offsets.map(
      (_, i) => `${scalars.nameOf(i)} ${scalars.in(bytes).text(i)}${marks![i] === Mark.wrong ? '!' : ''}`,
    );
  });
  expect(shown.join(', ')).toBe(
    'a[0].n 1, a[0].v[0] 0.1, a[0].v[1] 2, a[1].n 2, a[1].v[0] 3, a[1].v[1] 4!, b[0] not written!, b[1] 4294967295, b[2] not written',
  );
});

test('compares with the first tiling that passed, and marks nothing at one that has a finding', async () => {
  const { detailAt } = await checkTexts(swept('dst[i + u32(K == 1)] = x + f32(K == 3 && i == 2);', [1, 2, 3]));
  const [faulty, wrong] = [1, 3].map((K) => detailAt(0, { K }).outputs[0]!);
  expect(faulty!.columns.map(({ marks }) => marks)).toEqual([undefined]);
  expect([wrong!.reference?.title, wrong!.columns[0]!.marks!.indexOf(Mark.wrong)]).toEqual(['K=2', 2]);
});

test('marks what was not written, with nothing to compare it with', async () => {
  const { detailAt } = await checkTexts(textsOf(shaderOf('if (i != 1) { dst[i] = x; }'), { outputs: ['dst'] }));
  expect([...detailAt(0, {}).outputs[0]!.columns[0]!.marks!].map((mark) => mark === Mark.wrong)).toEqual([
    false,
    true,
    false,
    false,
  ]);
});

test('says why a tiling was not run', async () => {
  const excluded = shaderOf('dst[i] = x;', { head: '#define K 1\nconst_assert K < 2;' });
  expect(await tilingsOf(textsOf(excluded, { sweep: { K: [1, 2] } }))).toMatchObject([
    { state: 'unchecked', notes: ['Not timed: “Run on my GPU” times it.'] },
    { state: 'skipped', notes: [expect.stringMatching(/^Not run: shader.wgsl:2.*const_assert/)] },
  ]);
});

test('advises nothing that the page cannot do', async () => {
  const { checked } = await checkTexts(tenfold, { gpu: browser() });
  const messages = [
    checked.cases[0]!.notes.join(' '),
    forPage(asUnstable(mismatch('y is 1'), undefined).message),
    forPage(varies('y').remedy.caseFile),
    forPage('is still running after its steps. If it does end, raise `stepLimit`.'),
  ];
  expect(messages[0]).toContain('It needs a browser with WebGPU');
  for (const message of messages) expect(message).not.toMatch(/`|\w\(\)/);
});

test.each([
  ['{\n"workgroups": 1\n"buffers": {}}', 3],
  ['{"workgroups": 1,\n"buffers": {\n"src": [1],\n"dts": [1]}}', 4],
  ['{"workgroups": 1,\n"sweep": {\n"TILE": [1]}}', 3],
])('finds the line of the fault in %j', async (text, line) => {
  const texts = { ...tenfold, case: text };
  expect(await checkTexts(texts).catch((error) => refusalOf(error, texts))).toMatchObject({ caseLine: line });
});

const sized = (fields: string) => `struct P { ${fields} } @group(0) @binding(2) var<uniform> p: P;`;
test.each([
  ['a map with a length', shaderOf('if (i < p.n) { dst[i] = x; }', { head: sized('n: u32'), group: '64' })],
  [
    'a row to each invocation',
    shaderOf('dst[i] = src[i * p.columns + p.columns - 1];', { head: sized('columns: u32') }),
  ],
  ['an offset', shaderOf('dst[i + p.offset] = x;', { head: sized('offset: u32') })],
  ['a gather', shaderOf('dst[i] = src[x];', { type: 'u32' })],
  ['four elements to each invocation', shaderOf('dst[4 * i + 3] = x;')],
  ['an override with no default', shaderOf('dst[i] = x;', { head: 'override GROUP: u32;', group: 'GROUP' })],
])('the drafted case suits %s', async (_, shader) => {
  expect(await tilingsOf({ shader, case: await draftCase(shader) })).toMatchObject([{ state: 'unchecked' }]);
});

test('a link keeps any text, opens in later releases, and is refused if damaged or too large', async () => {
  const texts = { shader: '// é 😀 </script> #&%\r\n', case: '\ud800' };
  const fragment = await fragmentOf(texts);
  expect([fragment, await textsIn(fragment)]).toEqual([expect.stringMatching(/^#v1=[\w-]+$/), texts]);
  expect(await textsIn('#v1=eJyrVirOSExJLVKyUkpU0lFKTixOVbJSSlKqBQBmRgd_')).toEqual({ shader: 'a', case: 'b' });
  const packed = (json: string) => `#v1=${deflateSync(json, { level: 1 }).toString('base64url')}`;
  for (const bad of [
    fragment.slice(0, -4),
    '#v1=%',
    packed('null'),
    packed(`{"shader":"","case":""}${' '.repeat(2 ** 26)}`),
  ])
    await expect(textsIn(bad)).rejects.toThrow('damaged');
  await expect(textsIn('#v2=a')).rejects.toThrow('later version');
});

test('an editor takes the longest buffer that a saved dispatch spells out', () => {
  const doc = `"hex:${'0'.repeat(2 ** 23)}"`;
  expect(EditorState.create({ doc, extensions: highlighting }).doc.length).toBe(doc.length);
});

test('files are read as they were saved, and others are refused by name', async () => {
  const files = [new File([Buffer.from('\ufeff// é', 'utf16le')], 'A.WGSL'), new File(['\ufeff{}'], 'a.json')];
  expect(await textsInFiles(files, tenfold)).toEqual({ shader: '// é', case: '{}' });
  await expect(textsInFiles([...files, new File([''], 'b.wgsl')], tenfold)).rejects.toThrow(
    'b.wgsl is a second shader',
  );
  await expect(textsInFiles([new File(['\0'], 'b.json')], tenfold)).rejects.toThrow('b.json:1: this is not text');
});

test("a case's .bin files open with it or after it", async () => {
  const buffers = { src: 'bytes:saved/a (1).bin', dst: 'zeros:4' };
  const texts = textsOf(tenfold.shader, { buffers, expect: { dst: [11, 21, 31, -39] } });
  const bytes = new File([Float32Array.of(1, 2, 3, -4)], 'a (1).bin');
  const opened = await textsInFiles([bytes], texts);
  expect(await textsInFiles([bytes, new File([texts.case], 'a.json')], tenfold)).toEqual(opened);
  expect((await checkTexts(opened)).checked.headline).toBe('The laws hold');
  await expect(textsInFiles([bytes], tenfold)).rejects.toThrow('no buffer "bytes:a (1).bin"');
  await expect(textsInFiles([new File([new Uint8Array(2 ** 25)], bytes.name)], texts)).rejects.toThrow('32 MiB');
});

test('a verdict says that it leaves out accepted findings', async () => {
  const { checked } = await checkTexts(textsOf(shaderOf('dst[0] = x;'), { accept: [{ kind: 'race', line: 6 }] }));
  expect(checked.cases[0]!.notes).toContain('Findings that the case accepts are not counted.');
});

test("a shader outlives a case that is too large to store, and no tab deletes or overwrites another's edits", () => {
  const items = new Map<string, string>();
  vi.useFakeTimers({ toFake: ['Date'] }).stubGlobal('localStorage', {
    getItem: (key: string) => items.get(key) ?? null,
    removeItem: (key: string) => items.delete(key),
    setItem(key: string, value: string) {
      if (value.length > 200) throw new RangeError('No room');
      items.set(key, value);
    },
  });
  onTestFinished(() => void vi.useRealTimers().unstubAllGlobals());
  const [ours, theirs, large] = [new Drafts(), new Drafts(), 'x'.repeat(200)];
  const draft = ours.save(
    { shader: 'edited', case: large },
    ours.save({ shader: 'a', case: large }, undefined, 'a.wgsl'),
  );
  const reopened = theirs.get(draft.id)!;
  expect(reopened).toMatchObject({ file: 'a.wgsl', shader: 'edited', case: expect.stringContaining('no room') });
  expect(ours.unsaved).toEqual([draft]);

  vi.advanceTimersByTime(1);
  const changed = theirs.save({ shader: 'theirs', case: '' }, reopened);
  const forked = ours.save({ shader: 'ours', case: '' }, draft);
  ours.remove(reopened);
  expect([ours.get(draft.id), ours.get(forked.id), ours.unsaved]).toMatchObject([changed, forked, []]);
  ours.remove(changed);
  expect([...items.keys()]).toEqual([forked.id]);
});
