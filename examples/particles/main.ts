import { openContext } from 'isokernel';
import { browser, drawPixels } from 'isokernel/browser';
import { simulate } from './simulation.js';

const canvas = document.querySelector('canvas') as HTMLCanvasElement;
const status = document.querySelector('output') as HTMLOutputElement;
const stop = new AbortController();
document.querySelector('button')?.addEventListener('click', () => stop.abort());

const context = await openContext(browser(), { signal: stop.signal });
const { frame, pixels } = await context.keep((device) => simulate(device, 2048, canvas.width));

for (let frames = 1; ; frames++) {
  await new Promise(requestAnimationFrame);
  const drawn = await context.run(function* (device) {
    yield* frame.replay();
    yield* drawPixels(device, pixels, canvas);
    // Waiting keeps a slow GPU from falling ever further behind.
    yield* device.flush();
  })();
  status.value = drawn._tag === 'Right' ? `frame ${frames}` : drawn.left.message;
  if (drawn._tag === 'Left') break;
}
