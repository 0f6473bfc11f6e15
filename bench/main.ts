/** `npm run bench`: every case on every back end that is present, each beside a baseline measured in the same run. */
import { readdirSync } from 'node:fs';
import { Command } from 'commander';
import { Gpu, run } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { cuda } from 'isokernel/cuda';
import { dawn } from 'isokernel/dawn';
import { startBaselines } from './baselines.js';
import type { Backend, Case } from './case.js';

const options = new Command('npm run bench --')
  .option('--case <names...>', 'only these cases')
  .option('--on <backends>', 'only these back ends', 'cpu,webgpu,cuda')
  .option('--no-neighbours', 'leave out neighbouring shapes and further baselines')
  .option('--json', 'print one JSON array')
  .parse()
  .opts<{ case?: string[]; on: string; neighbours: boolean; json?: boolean }>();

const baselines = startBaselines();
const folder = new URL('cases/', import.meta.url);
const modules = await Promise.all(
  readdirSync(folder).map((file) => import(new URL(file, folder).href) as Promise<{ cases: Case[] }>),
);
const cases = modules.flatMap((module) => module.cases);
const unknown = options.case?.find((wanted) => !cases.some(({ name }) => name === wanted));
if (unknown !== undefined) {
  console.error(`There is no case "${unknown}". There are ${cases.map(({ name }) => name).join(', ')}.`);
  baselines.close();
  process.exit(2);
}

const figure = (value: number | null): string =>
  value === null ? 'null' : value >= 1000 ? value.toFixed(0) : value.toPrecision(3);
const rows: unknown[] = [];

// With no CUDA context, an NVIDIA card falls to a fifth of its clock whenever it idles, and takes longer to rise than a case lasts.
if (options.on.split(',').includes('webgpu')) await run(cuda())(Gpu.withDevice(() => Gpu.of(undefined)))();

for (const [backend, executor] of Object.entries({ cpu: cpu(), webgpu: dawn(), cuda: cuda() }) as [
  Backend,
  ReturnType<typeof cpu>,
][]) {
  const chosen = cases.filter(
    ({ name, backends }) => backends.includes(backend) && (options.case?.includes(name) ?? true),
  );
  if (chosen.length === 0 || !options.on.split(',').includes(backend)) continue;
  const opened = await run(executor)(
    Gpu.withDevice(({ handle }) => Gpu.of({ device: handle.name, software: handle.abilities.software })),
  )();
  if (opened._tag === 'Left') {
    console.error(`${backend} is skipped: ${opened.left.message}`);
    continue;
  }
  const { device, software } = opened.right;
  console.error(`${backend}: ${device}`);
  // Python's baselines run on an NVIDIA card, so they say nothing about any other device.
  const sameCard = device.toLowerCase().includes('nvidia')
    ? baselines
    : { ...baselines, time: () => Promise.resolve(null) };
  for (const { name, measure } of chosen) {
    try {
      for (const { variant, ...measured } of await measure({
        backend,
        executor,
        baselines: sameCard,
        software,
        neighbours: options.neighbours,
      })) {
        const { value, unit, baseline, baselineValue } = measured;
        const row = {
          case: variant === undefined ? name : `${name}/${variant}`,
          backend,
          device,
          ...measured,
          ratio: baselineValue === null ? null : value / baselineValue,
        };
        rows.push(row);
        const line = `  ${row.case.padEnd(34)} ${figure(value).padStart(7)} ${unit.padEnd(12)} ${figure(row.ratio).padStart(6)} of ${baseline} (${figure(baselineValue)})`;
        (options.json === true ? console.error : console.log)(line);
      }
    } catch (error) {
      console.error(`  ${name} failed: ${error instanceof Error ? error.message : String(error)}`);
      process.exitCode = 1;
    }
  }
}
baselines.close();
if (options.json === true) console.log(JSON.stringify(rows, null, 2));
