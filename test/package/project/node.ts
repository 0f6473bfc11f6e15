import { type Executor, run } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { cuda } from 'isokernel/cuda';
import { dawn } from 'isokernel/dawn';
import { program } from './double.js';

async function on(executor: Executor) {
  const result = await run(executor)(program)();
  return result._tag === 'Right' ? result.right : `${result.left.tag}: ${result.left.message}`;
}

console.log(JSON.stringify({ cpu: await on(cpu()), webgpu: await on(dawn()), cuda: await on(cuda()) }));
