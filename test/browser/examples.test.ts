import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { run } from 'isokernel';
import { browser as inBrowser } from 'isokernel/browser';
import type { Browser } from 'playwright-core';
import type { Plugin } from 'vite';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { addVectors } from '../../examples/vector-add/add.js';
import { hasChromium, launch, open, screenOf, serve } from './support.js';

test('no navigator.gpu is a GpuError', async () => {
  expect(await run(inBrowser())(addVectors([], []))()).toMatchObject({ left: { tag: 'unavailable' } });
});

describe.runIf(hasChromium)('examples', () => {
  let browser: Browser;
  beforeAll(async () => void (browser = await launch()));
  afterAll(() => browser.close());

  async function example(name: string, plugins: Plugin[] = []) {
    const site = await serve(`examples/${name}`, { plugins });
    onTestFinished(() => site.close());
    return { site, ...(await open(browser, site.url)) };
  }

  test('vector add runs from about 47 kB gzipped, and says so where there is no adapter', async () => {
    const modules: string[] = [];
    const listing: Plugin = {
      name: 'list',
      generateBundle(_, bundle) {
        for (const chunk of Object.values(bundle))
          if (chunk.type === 'chunk')
            modules.push(...chunk.moduleIds.filter((id) => chunk.modules[id]!.renderedLength > 0));
      },
    };
    await using shown = await example('vector-add', [listing]);
    await shown.page.getByText('11, 22, 33').waitFor();
    expect(shown.problems).toEqual([]);
    expect(modules.join()).toContain('interpreters/webgpu');
    expect(
      modules.filter((id) => /formats\/|interpreters\/(ptx|cpu|cuda|dawn)|laws\/|fast-check|wesl/.test(id)),
    ).toEqual([]);
    const scripts = await Promise.all(
      shown.fetched.filter((path) => path.endsWith('.js')).map((path) => readFile(join(shown.site.outDir, path))),
    );
    const downloaded = scripts.reduce((bytes, script) => bytes + gzipSync(script).length, 0);
    expect(downloaded).toBeGreaterThan(0);
    expect(downloaded).toBeLessThan(47_200);

    const plain = await launch({ gpu: false });
    onTestFinished(() => plain.close());
    await (await open(plain, shown.site.url)).page.getByText('offers no adapter').waitFor();
  });

  test('the gradient is right at every pixel', async () => {
    await using shown = await example('gradient');
    const canvas = shown.page.locator('canvas[data-state=drawn]');
    const wrong = async () => {
      const { at } = await screenOf(canvas);
      const points = Array.from({ length: 256 * 256 }, (_, i) => [i % 256, Math.floor(i / 256)] as const);
      return points.filter(([x, y]) => at(x, y).join() !== [x, y, 153].join()).length;
    };
    await canvas.waitFor();
    await expect.poll(wrong, { timeout: 30_000 }).toBe(0);
    expect(shown.problems).toEqual([]);
  });

  test('particles are drawn frame after frame, until the signal stops them', async () => {
    await using shown = await example('particles');
    await shown.page.getByText(/frame ([3-9]|\d\d)/).waitFor();
    const { width, height, at } = await screenOf(shown.page.locator('canvas'));
    const colours = Array.from({ length: width * height }, (_, i) => at(i % width, Math.floor(i / width)).join());
    expect(new Set(colours)).toEqual(new Set(['0,0,0', '160,224,255']));
    expect(colours.filter((colour) => colour !== '0,0,0').length).toBeGreaterThan(1800);
    await shown.page.getByRole('button').click();
    await shown.page.getByText('aborted').waitFor();
    expect(shown.problems).toEqual([]);
  });
});
