/** The options that commands share, and the parsers of their arguments. A bad argument is refused before anything runs. */
import { InvalidArgumentError, Option } from 'commander';
import { acceptableKinds } from '../interpreters/cpu/accept.js';
import type { Choice, Point } from '../src/family/space.js';
import type { Acceptance } from '../src/ir/finding.js';
import type { TargetOptions } from './target.js';

export const BACKENDS = ['cpu', 'webgpu', 'cuda'] as const;
export type Backend = (typeof BACKENDS)[number];

const ASSUMPTIONS = ['no-zeroing', 'no-robustness'] as const;

/** Every command's options, parsed. Each command declares only those that it uses. */
export interface Options extends TargetOptions {
  readonly json?: true;
  readonly on?: readonly Backend[];
  readonly device?: number;
  readonly install?: true;
  readonly subgroupSize?: number;
  readonly limits?: string;
  readonly assume?: readonly (typeof ASSUMPTIONS)[number][];
  readonly accept?: readonly Acceptance[];
  readonly dispatchLimit?: number;
  readonly budget?: number;
  readonly nonFinite?: true;
  readonly ulps?: Point;
  readonly output?: string;
  readonly buffer?: string;
  readonly to?: 'wgsl' | 'ptx' | 'json' | 'ts';
  readonly free?: string;
  readonly tuning?: string;
  readonly arch?: string;
  readonly tilings?: number;
  readonly cases?: number;
  readonly seconds?: number;
  readonly save?: string;
  readonly report?: string;
  readonly baseline?: string;
  readonly updateBaseline?: true;
  readonly subgroupSizes?: readonly number[];
}

const wholeNumber =
  (least: number, greatest = 2 ** 31 - 1) =>
  (text: string): number => {
    if (/^-?\d+$/.test(text) && Number(text) >= least && Number(text) <= greatest) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${greatest}.`);
  };

const listOf =
  <T extends string>(known: readonly T[]) =>
  (text: string, earlier: readonly T[] = []): T[] => {
    const names = text.split(',').map((name) => known.find((each) => each === name.trim()));
    if (names.includes(undefined))
      throw new InvalidArgumentError(`Give some of ${known.join(', ')}, with commas between.`);
    return [...new Set([...earlier, ...(names as T[])])];
  };

const choiceOf = (text: string): Choice =>
  text === 'true' || text === 'false' ? text === 'true' : Number.isFinite(Number(text)) ? Number(text) : text;

/** Spaces separate too, so that a shape or a tiling can be pasted from a report. */
function point(text: string, earlier: Point): Point {
  const pairs = text
    .split(/[\s,]+/)
    .filter((pair) => pair !== '')
    .map((pair) => {
      const [, name, value] = /^([^=]+)=([^=]+)$/.exec(pair) ?? [];
      if (name === undefined || value === undefined)
        throw new InvalidArgumentError('Give NAME=VALUE pairs, with commas between.');
      return [name, choiceOf(value)] as const;
    });
  const all = [...Object.entries(earlier), ...pairs];
  const merged: Point = Object.fromEntries(all);
  const [twice] = all.find(([name, value]) => merged[name] !== value) ?? [];
  if (twice !== undefined) throw new InvalidArgumentError(`${twice} is given two values. Give it one.`);
  return merged;
}

function subgroupSize(text: string): number {
  const sizes = ['4', '8', '16', '32', '64', '128'];
  if (!sizes.includes(text)) throw new InvalidArgumentError(`Give one of ${sizes.join(', ')}.`);
  return Number(text);
}

function positive(text: string): number {
  if (!(Number(text) > 0 && Number.isFinite(Number(text)))) throw new InvalidArgumentError('Give a number above 0.');
  return Number(text);
}

function acceptance(text: string, earlier: readonly Acceptance[] = []): Acceptance[] {
  const [, written, file, line] = /^([^:]*):(?:(.+):)?([1-9]\d*)$/.exec(text) ?? [];
  const kind = acceptableKinds.find((each) => each === written);
  if (kind === undefined)
    throw new InvalidArgumentError(`Give KIND:LINE or KIND:FILE:LINE. The kinds are ${acceptableKinds.join(', ')}.`);
  return [...earlier, { kind, line: Number(line), ...(file === undefined ? {} : { file }) }];
}

function ulps(text: string, earlier: Point = {}): Point {
  const given = point(text, earlier);
  if (Object.values(given).every((count) => typeof count === 'number' && count >= 0)) return given;
  throw new InvalidArgumentError('Give BUFFER=N pairs, where N is 0 or more.');
}

const parsed = <A>(flags: string, description: string, parse: (text: string, earlier: A) => A): Option =>
  new Option(flags, description).argParser(parse);

const repeated = (flags: string, description: string): Option =>
  parsed(flags, description, (text, earlier: string[]) => [...earlier, text]).default([], 'none');

/** A setting may be overridden by a later one, but a file or a name that was dropped would pass for done. */
export const single = (flags: string, description: string): Option =>
  parsed(flags, description, (text, earlier: string | undefined) => {
    if (earlier === undefined || earlier === text) return text;
    throw new InvalidArgumentError(`It takes one, and has '${earlier}' already. Run the command once for each.`);
  });

const group = (heading: string, ...options: Option[]): Option[] => options.map((option) => option.helpGroup(heading));

export const json = (): Option => new Option('--json', 'print one JSON value on stdout, and nothing else');

const install = (): Option =>
  new Option('--install', "put a software GPU in the user's cache, if WebGPU has no adapter");

export const backendOptions = (): Option[] =>
  group(
    'Back ends:',
    parsed('--on <list>', `which of ${BACKENDS.join(', ')}; one that is missing is an error`, listOf(BACKENDS)),
    parsed('--device <n>', "which of a GPU back end's devices; 0 is the best", wholeNumber(0)),
    install(),
  );

export const abilityOptions = (): Option[] =>
  group(
    'The evaluator:',
    parsed('--subgroup-size <n>', 'its subgroup size, 4 to 128', subgroupSize),
    single('--limits <file>', "its limits, as JSON under our names or WebGPU's"),
    parsed('--assume <list>', `guarantees that your engine turns off: ${ASSUMPTIONS.join(', ')}`, listOf(ASSUMPTIONS)),
    parsed('--accept <kind:line>', 'report a known finding as a warning; it may be repeated', acceptance),
  );

export const targetOptions = (): Option[] => [
  ...group(
    'Any target:',
    parsed('--seed <n>', 'the seed of generated inputs and shapes', wholeNumber(-(2 ** 31), 2 ** 32 - 1)).default(1),
    parsed('--shape <pairs>', 'fix sizes, as m=64,k=32', point).default({}, 'none'),
    parsed('--tiling <pairs>', 'fix the tiling, or a part of it', point).default({}, 'none'),
    single('--entry <name>', "a module's export, or a WGSL file's entry point"),
  ),
  ...group(
    'matmul:',
    single('--weights <file>', 'W, m by k, from a GGUF, safetensors, .npy or .npz file'),
    single('--tensor <name>', 'which tensor of that file'),
    single('--input <file>', 'X, n by k, from such a file; FILE#NAME picks a tensor'),
  ),
  ...group(
    'A .wgsl file:',
    single('--case <file>', 'the grid and the buffers, as JSON'),
    repeated('-D, --define <name[=value]>', 'define a macro'),
    repeated('-I, --include <folder>', 'look there for #include'),
    repeated('--sweep <name=values>', 'the values of a define or an override, as TILE=4,8; sweeps multiply'),
    new Option('--waits-on-workgroups', 'its workgroups wait for earlier ones, so it needs forward progress'),
  ),
];

export const grad = (description: string): Option =>
  parsed(
    '--grad [buffers]',
    `${description}, by the buffers named, as a,b, or else by all float inputs`,
    (text, earlier: true | readonly string[] | undefined) => {
      const names = text.split(',').map((name) => name.trim());
      if (names.includes('')) throw new InvalidArgumentError('Give names of buffers, with commas between.');
      return [...new Set([...(typeof earlier === 'object' ? earlier : []), ...names])];
    },
  );

export const runOptions = (): Option[] => [
  single('--output <file>', 'save an output as .npy'),
  single('--buffer <name>', 'which output to save, if there are several'),
  parsed('--dispatch-limit <steps>', 'the most steps that the evaluator may take for a dispatch', positive),
];

export const lawOptions = (): Option[] => [
  parsed('--tilings <n>', 'how many tilings to try', wholeNumber(1)),
  parsed('--cases <n>', 'how many shapes to draw for each', wholeNumber(1)),
  parsed('--budget <work>', "how much work the evaluator should do, in the family's unit", positive),
  new Option('--non-finite', 'mix NaN and infinities into drawn floats'),
  parsed('--ulps <pairs>', 'ask for more accuracy, in units in the last place, as sums=2', ulps),
];

export const tuneOptions = (): Option[] => [
  parsed('--seconds <n>', 'how long to spend on timing', positive),
  single('--save <file>', 'add the winners to this tuning file'),
];

export const sanitizeOptions = (): Option[] => [
  single('--report <file>', 'write the report as JSON, or as SARIF if the name ends in .sarif'),
  single('--save <folder>', 'write each failing dispatch there, as a shader and a case file'),
  single('--baseline <file>', 'accept the findings that this file lists'),
  new Option('--update-baseline', "rewrite the baseline with this run's findings"),
  parsed('--budget <multiple>', 'check that many times as much as by default, or all', (text) =>
    text === 'all' ? Infinity : positive(text),
  ),
  parsed('--subgroup-sizes <list>', "the sizes to try besides the device's, or none", (text) =>
    text === 'none' ? [] : text.split(',').map((size) => subgroupSize(size.trim())),
  ),
  install(),
];
