import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { dawn } from 'isokernel/dawn';
import { findGpu } from '../../interpreters/dawn/gpu.js';
import { softwareGpus } from '../../interpreters/dawn/software.js';
import { Gpu } from '../../src/gpu/gpu.js';
import { runPromise } from '../../src/gpu/run.js';
import { array } from '../../src/types/type.js';

// Each probe is a process of its own, and one file loads in a fraction of the time that its sources take.
const bundle = `node_modules/.cache/dawn-probe-${process.pid}.mjs`;
beforeAll(async () => {
  await build({
    entryPoints: ['test/dawn/probe.ts'],
    outfile: bundle,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
  });
  return () => rmSync(bundle);
});

async function probe(env: NodeJS.ProcessEnv, ...args: string[]) {
  const command = ['--expose-gc', bundle, ...args];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, command, { env: { ...process.env, ...env } });
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

test('a process that used Dawn survives garbage collection, says nothing on stderr, and exits by itself', async () => {
  expect(await probe({})).toEqual({ values: [1, 2, 3], leaked: process.env['VK_DRIVER_FILES'] });
});

test('an ordinal past the last adapter is refused with the list of them', async () => {
  const program = Gpu.withDevice(() => Gpu.of(0), { ordinal: 99 });
  await expect(runPromise(dawn(), program)).rejects.toMatchObject({
    tag: 'no-device',
    message: expect.stringMatching(/no adapter 99\. The adapters are 0: \w/),
  });
});

test("the caller's own device is used, and outlives the program", async () => {
  const gpu = await findGpu();
  if (gpu._tag === 'Left') throw new Error(gpu.left.reason);
  const device = await (await gpu.right.requestAdapter())!.requestDevice();
  onTestFinished(() => device.destroy());
  const program = Gpu.withDevice(function* (opened) {
    const buffer = yield* opened.buffer(array('u32'), [7]);
    return [opened.abilities.limits.invocations, ...(yield* buffer.read())];
  });
  for (let time = 0; time < 2; time++) expect(await runPromise(dawn({ device }), program)).toEqual([256, 7]);
});

const [software] = softwareGpus();

describe.runIf(software !== undefined)('on a machine with no adapter', () => {
  /** An empty cache, the system's drivers hidden, and a PATH that has only these programs, written in JavaScript. */
  function machine(programs: Record<string, string>) {
    const root = mkdtempSync(join(tmpdir(), 'isokernel-'));
    onTestFinished(() => rmSync(root, { recursive: true }));
    const [bin, cache, files] = ['bin', 'cache', 'files'].map((name) => join(root, name)) as [string, string, string];
    for (const folder of [bin, cache, files]) mkdirSync(folder);
    const manifest = JSON.parse(readFileSync(software!.manifest, 'utf8'));
    const library = resolve(dirname(software!.manifest), manifest.ICD.library_path);
    symlinkSync(library, join(files, 'libvk_swiftshader.so'));
    if (software!.loader !== undefined) symlinkSync(software!.loader, join(files, 'libvulkan.so.1'));
    const prelude = `#!${process.execPath}
      const fs = require('node:fs'), args = process.argv.slice(2);
      const unpack = (libraries, manifests, name, library_path) => {
        fs.cpSync(${JSON.stringify(files)}, libraries, { recursive: true });
        fs.mkdirSync(manifests, { recursive: true });
        const manifest = ${JSON.stringify(manifest)};
        fs.writeFileSync(manifests + name, JSON.stringify({ ...manifest, ICD: { ...manifest.ICD, library_path } }));
      };`;
    for (const [name, body] of Object.entries(programs))
      writeFileSync(join(bin, name), prelude + body, { mode: 0o755 });
    const env = {
      PATH: bin,
      LD_LIBRARY_PATH: dirname(library),
      ISOKERNEL_CACHE: cache,
      ISOKERNEL_SOFTWARE_GPU: 'lavapipe,swiftshader',
      VK_LOADER_DRIVERS_SELECT: '*.test.json',
      VK_DRIVER_FILES: undefined,
      VK_ICD_FILENAMES: undefined,
    };
    return { env, cache };
  }

  const conda = `const prefix = args[args.indexOf('-p') + 1];
    unpack(prefix + '/lib', prefix + '/share/vulkan/icd.d', '/lvp_icd.test.json', prefix + '/lib/libvk_swiftshader.so');`;
  const offline = `console.error('Fetching\\nno route to the channel'); process.exit(1);`;
  const debian = {
    'apt-get': `if (args.includes('update')) fs.writeFileSync('updated', '');
      else if (fs.existsSync('updated')) fs.writeFileSync('chromium-common.deb', '');
      else process.exit(100);`,
    dpkg: `const folder = args[2] + '/usr/lib/chromium';
      unpack(folder, folder, '/vk_swiftshader_icd.test.json', './libvk_swiftshader.so');`,
  };

  test('opening installs nothing, and names the remedy', async () => {
    const { env, cache } = machine({ micromamba: conda });
    expect((await probe(env)).error).toMatch(/^no-device: Dawn found no adapter.*doctor --install/);
    expect(readdirSync(cache)).toEqual([]);
  });

  test('two installs at once both work, leave one driver, and replace a damaged one', async () => {
    const { env, cache } = machine({ conda });
    mkdirSync(join(cache, 'lavapipe/share'), { recursive: true });
    const both = await Promise.all([probe(env, '--install'), probe(env, '--install')]);
    expect([...both, await probe(env)]).toEqual(Array(3).fill({ values: [1, 2, 3] }));
    expect(readdirSync(cache)).toEqual(['lavapipe']);
  });

  test("without conda-forge it takes Debian's, with package lists of its own", async () => {
    const { env, cache } = machine({ micromamba: offline, ...debian });
    expect(await probe(env, '--install')).toEqual({ values: [1, 2, 3] });
    expect(readdirSync(cache)).toEqual(['swiftshader']);
  });

  test('if neither can be had it says why, and leaves nothing behind', async () => {
    const { env, cache } = machine({ mamba: offline });
    expect((await probe(env, '--install')).install).toMatch(
      /mamba failed: no route to the channel.*apt-get is not installed/,
    );
    expect(readdirSync(cache)).toEqual([]);
  });
});
