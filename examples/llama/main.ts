/** `npm run llama -- MODEL.gguf`: picks a back end, runs the model and prints its text as it comes. */
import { type Executor, Gpu, isGpuError, run, runPromise } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { cuda } from 'isokernel/cuda';
import { dawn } from 'isokernel/dawn';
import { openTensors } from 'isokernel/formats';
import { generate } from './generate.js';
import { loadModel } from './model.js';
import { parseOptions, USAGE } from './options.js';
import { samplingOf } from './sample.js';
import { settingsOf } from './settings.js';
import { tokenizerOf } from './tokenizer/index.js';

/** The fastest first. */
const backends = new Map([
  ['cuda', cuda()],
  ['webgpu', dawn()],
  ['cpu', cpu()],
]);

async function fastest(): Promise<Executor | undefined> {
  for (const executor of backends.values()) {
    if ((await run(executor)(Gpu.withDevice(() => Gpu.of(0)))())._tag === 'Right') return executor;
  }
  return undefined;
}

/** One line of a terminal, which the next call replaces. */
const progress = (text: string): unknown => process.stderr.isTTY && process.stderr.write(`\r\x1b[K${text}`);

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2));
  if (options === undefined) return console.log(USAGE);
  const { path, count, on, json, batch, precision } = options;
  const executor = on === undefined ? await fastest() : backends.get(on);
  if (executor === undefined) throw new Error(`--on must be cpu, webgpu or cuda, not ${on}.`);

  const opened = await openTensors(path)();
  if (opened._tag === 'Left') throw opened.left;
  const file = opened.right;
  const [{ context }, tokenizer] = [settingsOf(file), tokenizerOf(file)];
  const [prompt, sampling] = [tokenizer.encode(options.prompt, options.special), samplingOf(file, options.sampling)];
  if (prompt.length === 0) throw new Error('This model needs a prompt.');
  if (prompt.length + count > context)
    throw new Error(`${prompt.length} + ${count} tokens are over the model's context of ${context}.`);

  const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  let [text, shown] = ['', 0];
  const add = (token: number): string => (text += decoder.decode(tokenizer.bytesOf(token), { stream: true }));
  const show = (): void => {
    if (shown === 0) progress('');
    if (!json)
      process.stdout.write(
        text.slice(shown === 0 && text.startsWith(tokenizer.prefix) ? tokenizer.prefix.length : shown),
      );
    shown = text.length;
  };
  prompt.forEach(add);
  const times: number[] = [];

  const program = Gpu.withDevice(function* (device) {
    const model = yield* loadModel(device, file, (share) => progress(`Loading ${Math.round(100 * share)}%`));
    progress('Compiling');
    return yield* generate(device, model, {
      ...{ prompt, count, batch, precision, sampling, ends: tokenizer.ends },
      onPrefill(done) {
        progress(`Reading the prompt ${done}/${prompt.length}`);
        if (done === 0) times.push(performance.now());
      },
      onToken(token) {
        times.push(performance.now());
        add(token);
        show();
        if (json) progress(`Token ${times.length - 1}/${count}`);
      },
    });
  });
  const tokens = await runPromise(executor, program);
  text += decoder.decode();
  show();
  if (json) progress('');
  console.log(json ? JSON.stringify({ tokens, text }) : '');

  // The first new token comes from the prompt's last step.
  const [start = 0, first = 0, ...later] = times;
  const rate = (steps: number, milliseconds: number): string =>
    `${((1000 * steps) / milliseconds).toFixed(1)} tokens/s`;
  const decoding = later.length === 0 ? '' : `, new tokens at ${rate(later.length, (later.at(-1) ?? 0) - first)}`;
  if (count > 0)
    console.error(
      `On ${executor.name}: the prompt at ${rate(prompt.length, first - start)} (with compiling)${decoding}`,
    );
}

process.stdout.on('error', () => process.exit());

// The statuses are the command line's: 1 a fault on the device, 2 bad usage or a bad file, 3 a missing back end.
await main().catch((error: Error) => {
  progress('');
  console.error(`llama: ${error.message}`);
  const tag = isGpuError(error) ? error.tag : 'failed';
  process.exitCode = /^(unavailable|no-driver|old-driver|no-device)$/.test(tag)
    ? 3
    : /^(failed|invalid-argument)$/.test(tag)
      ? 2
      : 1;
});
