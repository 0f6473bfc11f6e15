import type { Browser } from 'playwright-core';
import { beforeAll, describe, expect, test } from 'vitest';
import { hasChromium, launch, open, screenOf, serve, type Site } from './support.js';

describe.runIf(hasChromium)('isokernel/browser', () => {
  let browser: Browser;
  let site: Site;
  beforeAll(async () => {
    site = await serve('test/browser/page', { worker: { format: 'es' } });
    browser = await launch();
    return () => Promise.all([browser.close(), site.close()]);
  });

  async function perform(query: string) {
    const opened = await open(browser, `${site.url}?scenario=${query}`);
    return { ...opened, result: await opened.page.locator('pre').textContent() };
  }

  test.each(['draw', 'draw&worker'])(
    '%s: a range of a buffer reaches the screen, and is never read back',
    async (query) => {
      await using ran = await perform(query);
      expect(ran.result).toBe('{"reads":0}');
      const pixels = async () => {
        const { at } = await screenOf(ran.page.locator('canvas'));
        return [0, 1].flatMap((y) => [0, 1, 2].map((x) => at(x, y)));
      };
      await expect.poll(pixels, { timeout: 30_000 }).toEqual([
        [255, 0, 0],
        [0, 255, 0],
        [0, 0, 255],
        [51, 102, 153],
        [255, 0, 255],
        [0, 0, 0],
      ]);
      expect(ran.problems).toEqual([]);
    },
  );

  test.each([
    ['misuse', ['out-of-range', 'invalid-argument', 'invalid-argument', 'unsupported', 'no-device', 'fine']],
    [
      'adopt',
      [
        [3, 5],
        [3, 5],
      ],
    ],
    ...['sanitize', 'sanitize&worker'].map((query) => [query, [[0, 1, 4, 9], null, [['race', 4, true]], 2, 1]]),
    ['conformance&worker', 'conforms'],
  ])('%s', async (query, expected) => {
    await using ran = await perform(query);
    expect(ran.result).toBe(JSON.stringify(expected));
    expect(ran.problems).toEqual([]);
  });

  test.each(['laws', 'laws&worker'])('%s: the evaluator and the laws run where eval is forbidden', async (query) => {
    await using ran = await perform(query);
    expect(ran.result).toBe(
      JSON.stringify({ evalAllowed: false, right: [true, ['cpu', 'webgpu'], true], wrong: [false, 'race'] }),
    );
  });
});
