/** Builds a page with Vite, serves it on localhost under a policy that forbids eval, and opens it in headless Chromium. */
import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { type Browser, chromium, type Locator } from 'playwright-core';
import { build, type InlineConfig, preview } from 'vite';
import { policy } from '../../playground/vite.config.js';
import testConfig from '../../vitest.config.js';

function findChromium() {
  const folders = (process.env['PATH'] ?? '').split(delimiter);
  const onPath = ['chromium', 'chromium-browser', 'google-chrome'].flatMap((name) =>
    folders.map((folder) => join(folder, name)),
  );
  const found = process.env['ISOKERNEL_CHROMIUM'] ?? onPath.find((path) => existsSync(path));
  if (found !== undefined) return found;
  const message = 'No Chromium is on the PATH: install it, or set ISOKERNEL_CHROMIUM.';
  if (process.env['CI'] !== undefined) throw new Error(message);
  console.warn(`${message} Browser tests are skipped.`);
  return undefined;
}

const executablePath = findChromium();
export const hasChromium = executablePath !== undefined;

const quiet = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--no-first-run',
  '--disable-quic',
];
const softwareGpu = [
  '--enable-unsafe-webgpu',
  '--enable-features=Vulkan',
  '--use-vulkan=swiftshader',
  '--use-webgpu-adapter=swiftshader',
  '--use-angle=swiftshader',
];

export const launch = ({ gpu = true } = {}) =>
  chromium.launch({ executablePath, args: [...quiet, ...(gpu ? softwareGpu : ['--disable-gpu'])] });

export async function serve(root: string, options: InlineConfig = {}) {
  const outDir = await mkdtemp(join(tmpdir(), 'isokernel-page-'));
  // The one setting stands in for installing the package: it finds `isokernel` in the sources.
  const config: InlineConfig = {
    root,
    logLevel: 'error',
    mode: 'production',
    resolve: testConfig.resolve,
    ...options,
    build: { ...options.build, outDir, emptyOutDir: true },
  };
  await build(config);
  const server = await preview({
    ...config,
    preview: { host: '127.0.0.1', port: 0, headers: { 'Content-Security-Policy': policy } },
  });
  return {
    url: server.resolvedUrls!.local[0]!,
    outDir,
    async close() {
      await server.close();
      await rm(outDir, { recursive: true });
    },
  };
}

export type Site = Awaited<ReturnType<typeof serve>>;

/** `problems` gathers the page's exceptions and errors, breaches of the policy included. */
export async function open(browser: Browser, url: string, viewport = { width: 1440, height: 900 }) {
  const page = await browser.newPage({ viewport, colorScheme: 'dark' });
  page.setDefaultTimeout(60_000);
  const [problems, fetched]: [string[], string[]] = [[], []];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
  page.on('request', (request) => fetched.push(new URL(request.url()).pathname));
  await page.goto(url);
  return { page, problems, fetched, [Symbol.asyncDispose]: () => page.close() };
}

/** What an element shows on the screen, as a function from a point to red, green and blue. */
export async function screenOf(element: Locator) {
  const png = (await element.screenshot()).toString('base64');
  const { width, height, data } = await element.page().evaluate(async (encoded) => {
    const image = await createImageBitmap(new Blob([Uint8Array.from(atob(encoded), (char) => char.charCodeAt(0))]));
    const context = new OffscreenCanvas(image.width, image.height).getContext('2d')!;
    context.drawImage(image, 0, 0);
    const { data } = context.getImageData(0, 0, image.width, image.height);
    return {
      width: image.width,
      height: image.height,
      data: Array.from(data, (byte) => String.fromCharCode(byte)).join(''),
    };
  }, png);
  const at = (x: number, y: number) => [0, 1, 2].map((channel) => data.charCodeAt(4 * (y * width + x) + channel));
  return { width, height, at };
}
