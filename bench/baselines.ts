/** Baselines in PyTorch and Triton, timed on the same card by one Python process that lasts for the whole run. */
import { execFile, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export interface Baselines {
  /** The median milliseconds of the function of that name in baselines/, or null if it cannot run here. Each `turn` is timed once. */
  time(name: string, args?: Readonly<Record<string, unknown>>, turn?: number): Promise<number | null>;
  close(): void;
}

export function startBaselines(): Baselines {
  const child = spawn('python3', ['-B', fileURLToPath(new URL('baselines/serve.py', import.meta.url))], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  // Without Python there are no answers, and every baseline is null.
  child.on('error', () => child.stdout.push(null));
  child.stdin.on('error', () => undefined);
  const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const known = new Map<string, Promise<number | null>>();
  return {
    time(name, args = {}, turn = 0) {
      const request = JSON.stringify({ name, args, turn });
      if (!known.has(request)) {
        child.stdin.write(`${request}\n`);
        known.set(
          request,
          answers.next().then((line) => (line.done === true ? null : (JSON.parse(line.value) as number | null))),
        );
      }
      return known.get(request) as Promise<number | null>;
    },
    close: () => child.kill(),
  };
}

/** `work` for each millisecond, scaled; null stays null. */
export const rateOf = (work: number, milliseconds: number | null): number | null =>
  milliseconds === null ? null : work / milliseconds;

/** The milliseconds that baselines/javascript.ts prints, or null. Each library wants WebGPU's globals, so each gets a process of its own. */
export async function timeJavaScript(
  library: string,
  side: number,
  batch: number,
  operation = 'matmul',
): Promise<number | null> {
  const script = fileURLToPath(new URL('baselines/javascript.ts', import.meta.url));
  try {
    const args = [...process.execArgv, script, library, String(side), String(batch), operation];
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 120_000 });
    return Number(stdout.trim().split('\n').at(-1));
  } catch (error) {
    console.error(`baseline ${library}: ${String(error)}`);
    return null;
  }
}
