/** The playground as a user meets it. The tests share one built site and one page, since each new worker costs a second. */
import type { Browser, BrowserContext, Page } from 'playwright-core';
import { createServer } from 'vite';
import { afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import type { Texts } from '../../playground/engine/protocol.js';
import { fragmentOf } from '../../playground/work/link.js';
import { shaderOf, swept, tenfold, textsOf, twoEntries } from './playground-cases.js';
import { hasChromium, launch, serve, type Site } from './support.js';

let browser: Browser;
let context: BrowserContext;
let site: Site;
let page: Page;
const problems: string[] = [];

async function newTab(url: string) {
  const tab = await context.newPage();
  tab.on('pageerror', (error) => problems.push(error.message));
  tab.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
  await tab.goto(url);
  return tab;
}

const text = (selector: string, on = page) => on.locator(selector).innerText();
const all = (selector: string) => page.locator(selector).allInnerTexts();
const button = (name: string) => page.getByRole('button', { name });
const editor = (name: string, on = page) => on.getByRole('textbox', { name, includeHidden: true });
const picker = () => page.getByLabel('Examples and your work');
const rows = async () => (await all('.values[aria-label=dst] tr')).map((row) => row.trim().replace(/\s+/g, ' '));

async function verdict(on = page) {
  await on.locator('body[data-state]:not([data-state=busy]) #outputs[aria-busy=false]').waitFor({ state: 'attached' });
  return text('#verdict b', on);
}

const follow = (fragment: string) =>
  page.evaluate(
    (hash) =>
      new Promise((done) => (addEventListener('hashchange', () => done(0), { once: true }), (location.hash = hash))),
    fragment,
  );

const show = async (texts: Texts) => (await follow(await fragmentOf(texts)), verdict());
const click = async (name: string) => (await button(name).click(), verdict());
const pick = async (option: string | { index: number }) => (await picker().selectOption(option), verdict());

async function replace(name: 'Shader' | 'Case file', contents: string, on = page) {
  await on.getByRole('tab', { name: name === 'Shader' ? 'shader.wgsl' : 'case.json' }).click();
  await editor(name, on).focus();
  await on.keyboard.press('ControlOrMeta+a');
  await on.keyboard.insertText(contents);
  return verdict(on);
}

async function drop(files: Record<string, string>) {
  const dataTransfer = await page.evaluateHandle((given) => {
    const transfer = new DataTransfer();
    for (const [name, contents] of Object.entries(given)) transfer.items.add(new File([contents], name));
    return transfer;
  }, files);
  await editor('Shader').dispatchEvent('drop', { dataTransfer });
  return verdict();
}

/** The indices of the red pixels in all the pictures. */
const red = () =>
  page.locator('canvas').evaluateAll((canvases: HTMLCanvasElement[]) =>
    canvases.flatMap((canvas) => {
      const pixels = new Uint32Array(
        canvas.getContext('2d')!.getImageData(0, 0, canvas.width, canvas.height).data.buffer,
      );
      return [...pixels.keys()].filter((i) => pixels[i] === 0xff7363ff);
    }),
  );

const desktop = { width: 1000, height: 640 };
const unchecked = /^No fault was found, and results were not checked/;

describe.runIf(hasChromium)('the playground', () => {
  beforeAll(async () => {
    site = await serve('playground');
    browser = await launch();
    context = await browser.newContext({
      viewport: desktop,
      reducedMotion: 'reduce',
      permissions: ['clipboard-read', 'clipboard-write'],
    });
    context.setDefaultTimeout(60_000);
    page = await newTab(site.url);
    return () => Promise.all([browser.close(), site.close()]);
  });
  afterEach(() => expect(problems.splice(0)).toEqual([]));

  test('opens on a race, marked on both lines, which one added line fixes', async () => {
    expect(await verdict()).toBe('12 of 12 tilings break a law');
    expect(await all('.findings b')).toEqual(['race']);
    expect(await all('.cm-line:has(.cm-lintRange-error)')).toEqual([
      expect.stringContaining('tile[row * TILE + local.x] ='),
      expect.stringContaining('= tile[local.x * TILE + row]'),
    ]);
    expect(await text('#report')).toContain('Not run on your GPU');
    expect(await text('#outputs')).not.toContain('identical');

    await page.locator('#shader .cm-line').nth(25).click();
    await page.keyboard.insertText('  workgroupBarrier();');
    expect(await verdict()).toMatch(unchecked);
    expect([(await all('.cm-lintRange-error')).length, (await all('.cell.unchecked')).length]).toEqual([0, 12]);
    for (const [tab, printed] of [
      ['WGSL', '@group(0) @binding(0)'],
      ['PTX', '.visible .entry'],
    ] as const) {
      await page.getByRole('tab', { name: tab, exact: true }).click();
      expect(await editor(`Printed ${tab}`).innerText()).toContain(printed);
    }
    await page.getByRole('tab', { name: 'Results' }).click();
  });

  test('shows outputs as numbers, in a table and on hover, under pictures with a key', async () => {
    await show(tenfold);
    expect(await click('Run on my GPU')).toBe('The laws hold, with no "expect"');
    expect(await text('#verdict')).toMatch(/on the evaluator and on .*swiftshader/);
    expect(await text('#findings')).toMatch(/It takes [\d.]+ [mµ]s on your GPU/);
    expect(await rows()).toEqual(['Evaluator GPU', 'dst[0] 11 11', 'dst[1] 21 21', 'dst[2] 31 31', 'dst[3] 41 41']);
    expect((await all('figcaption')).map((caption) => caption.replace(/\s+/g, ' '))).toEqual([
      'dst values on the evaluator 11 41',
      'GPU against the evaluator 4 identical',
    ]);
    const picture = page.getByRole('img', { name: 'dst values' });
    await picture.hover({ position: { x: (await picture.boundingBox())!.width * 0.6, y: 5 } });
    expect(await page.getByRole('tooltip').innerText()).toBe('dst[2]\nEvaluator: 31\nGPU: 31');
    await page.getByText('The inputs of this run').click();
    expect(await page.getByRole('table', { name: 'src before' }).innerText()).toMatch(/src\[3\]\s+4/);
  });

  test('keeps work when an example is picked, when a tab is closed, and when two tabs edit it', async () => {
    await show(tenfold);
    await replace('Shader', `// Mine\n${tenfold.shader}`);
    const mine = await picker().inputValue();
    await pick('Row sums, for subgroups of 32');
    const other = await newTab(site.url);
    await verdict(other);
    expect(await editor('Shader', other).innerText()).toContain('// Mine');

    await pick(mine);
    await editor('Shader').press('ControlOrMeta+z');
    expect(await editor('Shader').innerText()).toContain('// Mine');
    await replace('Shader', `// Theirs\n${tenfold.shader}`, other);
    await other.close();
    await replace('Shader', `// Ours\n${tenfold.shader}`);
    const titles = async () => (await picker().locator('option').allTextContents()).join();
    expect(await titles()).toMatch(/Ours.*Theirs/);
    page.once('dialog', (dialog) => void dialog.accept());
    await click('Delete');
    expect(await titles()).not.toContain('Ours');
    expect(await editor('Shader').innerText()).toContain('// Theirs');
  });

  test('says so when the browser will not store the work, and keeps it in the tab', async () => {
    await show(tenfold);
    await page.evaluate(() => {
      for (let size = 2 ** 22; size >= 1; size /= 2)
        try {
          localStorage.setItem(`filler ${size}`, 'x'.repeat(size));
        } catch {
          // A smaller one may fit.
        }
    });
    const shader = `// Large ${'x'.repeat(64)}\n${tenfold.shader}`;
    await replace('Shader', shader);
    expect(await text('#notice')).toContain('would not store');
    const large = await picker().inputValue();
    await pick({ index: 5 });
    await pick(large);
    expect(await editor('Shader').innerText()).toContain('// Large');
    await page.evaluate(() =>
      Object.keys(localStorage).forEach((key) => key.startsWith('filler') && localStorage.removeItem(key)),
    );
    await replace('Shader', `${shader}\n`);
    expect(await text('#notice')).toBe('');
  });

  test('shares a link that opens elsewhere, where with no GPU the page says so and names no function', async () => {
    await show(tenfold);
    await button('Share').click();
    await page.getByText('The link is copied').waitFor();
    const link = await page.evaluate(() => navigator.clipboard.readText());
    expect(link).toMatch(new RegExp(`^${site.url}#v1=`));

    await using elsewhere = await browser.newPage();
    await elsewhere.goto(link);
    await verdict(elsewhere);
    expect(await text('.values', elsewhere)).toMatch(/dst\[3\]\s+41/);
    await elsewhere.workers()[0]!.evaluate(() => void (navigator.gpu.requestAdapter = async () => null));
    await elsewhere.keyboard.press('ControlOrMeta+Enter');
    expect(await verdict(elsewhere)).toMatch(unchecked);
    expect(await text('#results', elsewhere)).toMatch(
      /no adapter. Turn on its hardware acceleration\..*Not timed: there is no GPU/s,
    );

    await follow(new URL(link).hash.slice(0, -9));
    expect(await verdict()).toBe('Nothing was opened');
    expect(await text('#notice')).toContain('cut short');
    expect(await editor('Shader').innerText()).toContain('x * 10 + 1');
  });

  test('opens a saved dispatch that is dropped on it, or a shader alone, and refuses other files', async () => {
    const saved = { version: 1, description: 'A race', entry: 'main', workgroups: [1, 1, 1], constants: {} };
    const buffers = { src: 'hex:0000803f00000040', dst: 'zeros:4' };
    const files = { 'a-race.json': JSON.stringify({ ...saved, buffers }), 'a-race.wgsl': shaderOf('dst[0] = x;') };
    expect(await drop(files)).toBe('A law is broken');
    expect(await all('.findings b')).toEqual(['race']);
    expect(await drop({ 'photo.png': '' })).toBe('Nothing was opened');
    expect([await text('#notice'), await text('#report')]).toEqual([expect.stringContaining('photo.png is not'), '']);
    expect(await drop({ 'b.wgsl': tenfold.shader })).toMatch(unchecked);
    expect(await picker().locator(':checked').textContent()).toMatch(/^b\.wgsl · /);
  });

  test('fails a shader that writes nothing, and a file whose second case fails', async () => {
    expect(await show(textsOf(shaderOf('if (x > 9) { dst[i] = x; }')))).toBe('A law is broken');
    expect(await click('Run on my GPU')).toBe('A law is broken');
    expect(await text('#report')).toContain('nothing was written');
    expect(await text('#outputs')).not.toContain('identical');

    const cases = [41, 42].map((last) => ({ name: `ends in ${last}`, expect: { dst: [11, 21, 31, last] } }));
    expect(await show(textsOf(tenfold.shader, { cases }))).toBe('1 of 2 cases fails');
    expect([await all('.cases .cell'), await red()]).toEqual([['✓ ends in 41', '✕ ends in 42'], [3]]);
    expect(await click('ends in 41')).toBe('1 of 2 cases fails');
    expect([await all('.key li:not(.ramp)'), await red()]).toEqual([['4 as expected'], []]);
  });

  test('does not pass a tiling that the GPU refused, nor fail results that are within their bounds', async () => {
    const shader = shaderOf('if (i < 64) { dst[i] = sin(x); }', { head: 'override G: u32 = 64;', group: 'G' });
    await show(textsOf(shader, { sweep: { G: [64, 1024] }, buffers: { src: 'random:64', dst: 'zeros:64' } }));
    expect(await click('Run on my GPU')).toMatch(/^The laws hold/);
    expect(await text('#verdict')).toContain('Your GPU refused 1 of 2 tilings');
    expect(await all('.tilings .cell')).toEqual([expect.stringMatching(/^✓ [\d.]+ [mµ]s$/), '! GPU refused']);
    expect([await text('#outputs'), await red()]).toEqual([expect.stringMatching(/\d+ within the error bound/), []]);
    await click('G=1024 GPU refused');
    expect(await text('#findings')).toMatch(/your GPU refused it: .*256/);
  });

  test('shows where a GPU is wrong', async () => {
    await show(textsOf(shaderOf('dst[i] = min(x, 77);')));
    // A driver that miscompiles this one shader.
    await page
      .workers()
      .at(-1)!
      .evaluate(() => {
        const { createShaderModule } = GPUDevice.prototype;
        GPUDevice.prototype.createShaderModule = function (descriptor) {
          return createShaderModule.call(this, { ...descriptor, code: descriptor.code.replace('x, 77', 'x, 3') });
        };
      });
    expect(await click('Run on my GPU')).toBe('A law is broken');
    expect(await text('.findings')).toContain('On your GPU: dst[3] is 3, where the evaluator has 4');
    expect([await red(), (await rows()).at(-1), await all('.values .wrong')]).toEqual([[3], 'dst[3] 4 3', ['3']]);
  });

  test('gives each failed tiling its own reason, and finds one wrong value among very many', async () => {
    const body = 'dst[i + select(0u, 300000u, K == 4)] = x; if (i == 0) { dst[270000] = f32(K); }';
    const buffers = { src: [1, 2, 3, 4], dst: 'zeros:270004' };
    expect(await show(swept(body, [1, 2, 3, 4], { buffers }))).toBe('3 of 4 tilings break a law');
    expect(await all('.tilings .cell')).toEqual(['○ no fault', '✕ mismatch', '✕ mismatch', '✕ out-of-bounds']);
    expect(await text('.findings')).toContain('dst[270000] is 2, where the tiling K=1 has 1');
    await click('K=3 failed');
    expect(await text('.findings')).toContain('dst[270000] is 3,');
    expect([await red(), await all('.values .wrong')]).toEqual([[135000], ['3']]);
    expect(await rows()).toContain('dst[270000] 3 1');
    await button('Earlier values').click();
    expect((await rows())[1]).toBe('dst[269988] 0 0');
  });

  test('runs an endless loop once, and leaves nothing stale after Stop', async () => {
    await show(swept('var n = x; while (n > 0) { n *= f32(K); } dst[i] = n;', [1, 2]));
    expect(await all('.tilings .cell')).toEqual(['✕ step-limit', '– not run']);
    await click('K=2 not run');
    expect(await text('#findings')).toContain('an earlier tiling did not end');
    expect(await editor('Printed WGSL').textContent()).toContain('@compute');

    const slow = 'var n = 0u; for (var j = 0u; j < 1000000; j++) { n += j; } if (n == 1) { dst[0] = x; }';
    await follow(await fragmentOf(textsOf(shaderOf('if (i < 4) { dst[i] = x; }'), { workgroups: 600 })));
    await verdict();
    await page.getByRole('tab', { name: 'shader.wgsl' }).click();
    await editor('Shader').press('ControlOrMeta+a');
    await page.keyboard.insertText(shaderOf(slow));
    await page.keyboard.press('ControlOrMeta+Enter');
    // Frames go on being drawn while the worker is busy.
    for (let frame = 0; frame < 10; frame++) await page.evaluate(() => new Promise(requestAnimationFrame));
    expect(await click('Stop')).toBe('Stopped');
    expect(
      await Promise.all([editor('Printed WGSL').textContent(), editor('Printed PTX').textContent(), text('#report')]),
    ).toEqual(['', '', '']);
  });

  test('lets Tab leave the editor, and changes no text', async () => {
    await show(tenfold);
    const before = await editor('Shader').textContent();
    await editor('Shader').press('Tab');
    expect(await text(':focus')).toBe('Results');
    await editor('Shader').press('Shift+Tab');
    expect([await text(':focus'), await editor('Shader').textContent()]).toEqual(['Share', before]);
  });

  test("after a paste it names the example's case, drafts one for each entry point, and marks a case's errors", async () => {
    await pick('Row sums, for subgroups of 32');
    expect(await replace('Shader', twoEntries)).toBe('This shader needs its own case');
    expect(await text('#verdict')).toContain('still that of the example “Row sums');
    expect(await click('Write a case')).toMatch(/^No fault was found/);
    expect(await all('.cases .cell')).toEqual(['○ sums', '○ twice']);
    expect(await replace('Shader', twoEntries.replace('out[id.x] = sum', 'out[id.x + 1024] = sum'))).toBe(
      '1 of 2 cases fails',
    );
    expect(await text('#verdict')).toContain('are guesses');
    expect(await replace('Shader', twoEntries.replace('= sum', '= missing'))).toBe('The shader is refused');
    expect(await all('.findings .link')).toEqual(['line 9']);

    const markup = '<img src=x onerror=alert(1)>';
    await show(tenfold);
    expect(await replace('Case file', `{ "workgroups": 1,\n"buffers": { "${markup}": [1] } }`)).toBe(
      'The case is refused',
    );
    expect(await text('#verdict')).toContain(markup);
    expect([await all('#case .cm-line:has(.cm-lintRange-error)'), await all('main img')]).toEqual([
      [expect.stringContaining('"buffers"')],
      [],
    ]);
  });

  test('explains its terms, with links that lead into the manual, from the development server too', async () => {
    const config = { root: 'playground', logLevel: 'error', cacheDir: `${site.outDir}/cache` } as const;
    const server = await createServer({
      ...config,
      optimizeDeps: { noDiscovery: true },
      server: { host: '127.0.0.1', port: 0, hmr: false, watch: null, preTransformRequests: false },
    });
    onTestFinished(() => server.close());
    const links = await page.locator('#terms a').evaluateAll((list) => list.map((a) => a.getAttribute('href')!));
    expect(await all('#terms a')).toEqual(expect.arrayContaining(['law', 'tiling']));
    for (const base of [site.url, (await server.listen()).resolvedUrls!.local[0]!])
      for (const url of links.map((link) => new URL(link, base)))
        expect(await (await fetch(url)).text()).toMatch(
          new RegExp(`isokernel manual.*<h\\d id="${url.hash.slice(1)}`, 's'),
        );
  });

  test('at phone width, headings do not collide and row labels stay in view', async () => {
    await page.setViewportSize({ width: 360, height: 740 });
    onTestFinished(() => page.setViewportSize(desktop));
    const head = 'override ROWS_PER_INVOCATION: u32 = 1; override COLUMNS_PER_GROUP: u32 = 1;';
    const sweep = { ROWS_PER_INVOCATION: [1, 2], COLUMNS_PER_GROUP: [1, 2, 3, 4] };
    await show(textsOf(shaderOf('dst[i] = x;', { head }), { sweep }));
    await click('ROWS_PER_INVOCATION=2 COLUMNS_PER_GROUP=4');
    const layout = await page.evaluate(() => {
      const label = document.querySelector('.tilings tr:last-child th')!;
      const { left, top, height } = label.getBoundingClientRect();
      const collides = (heading: Element) => {
        const range = document.createRange();
        range.selectNode(heading.firstChild!);
        const [title, aside] = [range.getBoundingClientRect(), heading.lastElementChild!.getBoundingClientRect()];
        return aside.left < title.right + 8 && aside.top < title.bottom;
      };
      return {
        isScrolled: label.closest('.scroll')!.scrollLeft > 0,
        isLabelShown: document.elementFromPoint(left + 4, top + height / 2) === label,
        collisions: [...document.querySelectorAll('h2')].filter(collides).length,
        width: document.documentElement.scrollWidth,
      };
    });
    expect(layout).toEqual({ isScrolled: true, isLabelShown: true, collisions: 0, width: 360 });
  });
});
