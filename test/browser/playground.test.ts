import type { Browser, Page } from 'playwright-core';
import { createServer } from 'vite';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { hasChromium, launch, open, serve, type Site } from './support.js';

const settled = (page: Page) =>
  page.locator('body:not([data-state=busy]) #outputs[aria-busy=false]').waitFor({ state: 'attached' });

async function verdict(page: Page) {
  await settled(page);
  return page.locator('#verdict b').innerText();
}

async function replace(page: Page, editor: 'Shader' | 'Case file', text: string) {
  await page.getByLabel(editor).focus();
  await page.keyboard.press('ControlOrMeta+a');
  await page.keyboard.insertText(text);
}

/** The indices of the pixels that mark a difference in a back end's picture. */
const differing = (page: Page, backend: string) =>
  page.getByRole('img', { name: backend }).evaluate((canvas: HTMLCanvasElement) => {
    const { data } = canvas.getContext('2d')!.getImageData(0, 0, canvas.width, canvas.height);
    return Array.from({ length: data.length / 4 }, (_, i) => i).filter(
      (i) => data.slice(4 * i, 4 * i + 4).join() === '255,99,115,255',
    );
  });

const pasted = (body: string) => `@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
${body}
}`;

describe.runIf(hasChromium)('the playground', () => {
  let browser: Browser;
  let site: Site;
  beforeAll(async () => {
    site = await serve('playground');
    browser = await launch();
    return () => Promise.all([browser.close(), site.close()]);
  });

  test('opens on a race, marked on both lines, which one added line fixes', async () => {
    await using shown = await open(browser, site.url);
    const { page } = shown;
    expect(await verdict(page)).toBe('12 of 12 tilings fail');
    expect(await page.locator('.findings b').allInnerTexts()).toEqual(['race']);
    expect(await page.locator('.cm-line:has(.cm-lintRange-error)').allInnerTexts()).toEqual([
      expect.stringContaining('tile[row * TILE + local.x] ='),
      expect.stringContaining('= tile[local.x * TILE + row]'),
    ]);

    await page.locator('#shader .cm-line').nth(25).click();
    await page.keyboard.insertText('  workgroupBarrier();');
    expect(await verdict(page)).toBe('No fault found, results not checked');
    expect(await page.locator('.cm-lintRange-error').count()).toBe(0);
    await page.getByRole('button', { name: 'Run on my GPU' }).click();
    await settled(page);
    expect(await page.locator('#verdict').innerText()).toMatch(/The laws hold\s+On the evaluator and on .*swiftshader/);
    expect(await page.locator('.cell.fastest').innerText()).toMatch(/^✓ [\d.]+ [mµ]s$/);
    expect(await page.locator('.cell.passed').count()).toBe(12);
    expect(await differing(page, 'GPU')).toEqual([]);

    for (const [tab, text] of [
      ['WGSL', '@group(0) @binding(0)'],
      ['PTX', '.visible .entry'],
    ] as const) {
      await page.getByRole('tab', { name: tab, exact: true }).click();
      expect(await page.getByLabel(`Printed ${tab}`).innerText()).toContain(text);
    }
    await page.reload();
    expect(await verdict(page)).toBe('No fault found, results not checked');
    expect(shown.problems).toEqual([]);
  });

  test('shows which tilings fail, and which outputs differ at each', async () => {
    await using shown = await open(browser, site.url);
    const { page } = shown;
    await page.getByLabel('Example').selectOption('Matmul, wrong at some tilings');
    expect(await verdict(page)).toBe('6 of 15 tilings fail');
    const lastColumn = Array.from({ length: 45 }, (_, row) => 45 * row + 44);
    for (const [cell, wrong] of [
      ['GROUP=8 SPAN=2 failed', lastColumn],
      ['GROUP=8 SPAN=3 passed', []],
    ] as const) {
      await page.getByRole('button', { name: cell }).click();
      await settled(page);
      expect([await differing(page, 'Evaluator'), await differing(page, 'GPU')]).toEqual([wrong, wrong]);
    }
    await page.getByLabel('Example').selectOption('Row sums, for subgroups of 32');
    expect(await verdict(page)).toBe('3 of 3 tilings fail');
    await page.getByLabel('Example').selectOption('Mandelbrot, right everywhere');
    expect(await verdict(page)).toBe('The laws hold');
    expect(shown.problems).toEqual([]);
  });

  test('from the development server, with no GPU, it says so, runs pasted text, keeps it as text, and can stop a kernel that never ends', async () => {
    const plain = await launch({ gpu: false });
    onTestFinished(() => plain.close());
    const server = await createServer({
      root: 'playground',
      logLevel: 'error',
      cacheDir: `${site.outDir}/cache`,
      server: { host: '127.0.0.1', port: 0, hmr: false, watch: null },
    });
    onTestFinished(() => server.close());
    const { page, problems } = await open(plain, (await server.listen()).resolvedUrls!.local[0]!);
    await settled(page);
    expect(await page.locator('#verdict').innerText()).toMatch(/12 of 12 tilings fail.*offers no adapter/s);

    await replace(page, 'Shader', pasted('data[id.x] = missing;'));
    expect(await verdict(page)).toBe('It cannot run');
    await page.getByRole('button', { name: 'Write a case' }).click();
    await page.getByText('The shader is refused').waitFor();
    expect(await page.locator('.findings .link').allInnerTexts()).toEqual(['line 3']);

    await replace(page, 'Shader', pasted('data[id.x] += id.x;'));
    expect(await verdict(page)).toBe('It cannot run');
    await page.getByRole('button', { name: 'Write a case' }).click();
    await page.getByText('No fault found, results not checked').waitFor();

    const markup = '<img src=x onerror=alert(1)>';
    await replace(page, 'Case file', JSON.stringify({ workgroups: 1, buffers: { [markup]: [1] } }));
    await settled(page);
    expect(await page.locator('#verdict').innerText()).toContain(markup);
    expect(await page.locator('main img').count()).toBe(0);

    await replace(page, 'Case file', '{ "workgroups": 600, "buffers": { "data": "zeros:64" } }');
    await page.getByRole('tab', { name: 'shader.wgsl' }).click();
    await replace(
      page,
      'Shader',
      pasted('var sum = 0u; for (var i = 0u; i < 100000; i++) { sum += i; } if (sum == 1) { data[0] = 1; }'),
    );
    await page.keyboard.press('ControlOrMeta+Enter');
    // Frames go on being drawn while the worker is busy.
    for (let frame = 0; frame < 60; frame++) await page.evaluate(() => new Promise(requestAnimationFrame));
    await page.getByRole('button', { name: 'Stop' }).click();
    expect(await page.locator('#verdict').innerText()).toBe('Stopped');
    await page.getByLabel('Example').selectOption('Transpose, with a race');
    expect(await verdict(page)).toBe('12 of 12 tilings fail');
    expect(problems).toEqual([]);
  });
});
