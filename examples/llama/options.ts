/** The command's arguments. */
import { parseArgs } from 'node:util';
import type { Sampling } from './sample.js';

export const USAGE = `Usage: npm run llama -- MODEL.gguf [--prompt TEXT] [--special] [--tokens N] [--on cpu|webgpu|cuda] [--json]
  [--seed N] [--temperature T] [--top-k N] [--top-p P] [--min-p P] [--batch N] [--f16]`;

export interface Options {
  readonly path: string;
  readonly prompt: string;
  readonly special: boolean;
  readonly count: number;
  readonly on: string | undefined;
  readonly json: boolean;
  readonly sampling: Partial<Sampling>;
  readonly batch: number | undefined;
  readonly precision: 'f32' | 'f16';
}

/** Gives nothing for `--help`, and throws for bad usage. */
export function parseOptions(args: string[]): Options | undefined {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean', default: false }] as const;
  const numbers = {
    tokens: text,
    batch: text,
    seed: text,
    temperature: text,
    'top-k': text,
    'top-p': text,
    'min-p': text,
  };
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: { ...numbers, prompt: text, on: text, special: flag, json: flag, f16: flag, help: flag },
  });
  if (values.help) return undefined;
  const [path] = positionals;
  if (path === undefined || positionals.length > 1) throw new Error(`Name one model. ${USAGE}`);

  function number(
    name: keyof typeof numbers,
    kind: 'whole number' | 'number',
    least: number,
    most: number,
  ): number | undefined {
    const given = values[name];
    if (given === undefined) return undefined;
    const isWritten = (kind === 'number' ? /^(\d+\.?\d*|\.\d+)(e-?\d+)?$/ : /^\d+$/).test(given);
    if (isWritten && Number(given) >= least && Number(given) <= most) return Number(given);
    throw new Error(`--${name} must be a ${kind} from ${least} to ${most}, not ${given}.`);
  }
  return {
    path,
    prompt: values.prompt ?? 'Once upon a time',
    special: values.special,
    count: number('tokens', 'whole number', 0, 2 ** 32 - 1) ?? 60,
    on: values.on,
    json: values.json,
    sampling: {
      seed: number('seed', 'whole number', 0, 2 ** 32 - 1),
      temperature: number('temperature', 'number', 0, 1000),
      topK: number('top-k', 'whole number', 0, 2 ** 32 - 1),
      topP: number('top-p', 'number', 0, 1),
      minP: number('min-p', 'number', 0, 1),
    },
    batch: number('batch', 'whole number', 1, 8192),
    precision: values.f16 ? 'f16' : 'f32',
  };
}
