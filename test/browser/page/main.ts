/** Runs the scenario that the address names, here or in a worker, and shows its result as JSON. */
import { perform } from './scenarios.js';

const query = new URLSearchParams(location.search);
const name = query.get('scenario')!;
const canvas = document.querySelector('canvas')!;

function inWorker() {
  const worker = new Worker(new URL('./worker.ts', import.meta.url), { type: 'module' });
  const offscreen = canvas.transferControlToOffscreen();
  worker.postMessage({ name, canvas: offscreen }, [offscreen]);
  return new Promise<string>((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
}

const textContent = await (query.has('worker') ? inWorker() : perform(name, canvas));
document.body.append(Object.assign(document.createElement('pre'), { textContent }));
