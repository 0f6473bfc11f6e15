/** The module of a family: its whole program, at one tiling, with its grids and scratch buffers. */
import type { Abilities, Kernel, Point } from '../../src/index.js';
import { showType } from '../ir/index.js';
import { codecNames, Codecs } from './codecs.js';
import type { Formula } from './formulas.js';
import type { Piece, Plan } from './plan.js';
import { type Action, hostWordsIn, type Part, type Words } from './rehearsal.js';
import { roomFor, runtime, runtimeNames } from './runtime.js';
import { type Shader, Shaders } from './shaders.js';
import { Speller, statementsOf } from './steps.js';
import { block, indented, keyOf, literal, memberOf, Names, quoted, remark } from './text.js';

const declared = `${runtimeNames} ${codecNames} Buffers Values Program Scratch create byteLengths shape assertValues sized slice steps`;
const locals = 'device encoder buffers values compiled commands scratch given words sizes';

const slice = `const slice = ({ buffer, offset }: Part, start: number, size: number): Part => ({ buffer, offset: offset + start, size });`;

const scratch = `/** Scratch buffers, which calls share, since the device runs one after another. */
class Scratch {
  private readonly device: GPUDevice;
  private readonly slots: GPUBuffer[] = [];
  /** One that was outgrown may be in an encoder that is yet to be submitted, so all are kept. */
  private readonly all: GPUBuffer[] = [];

  constructor(device: GPUDevice) {
    this.device = device;
  }

  take(slot: number, size: number): Part {
    let buffer = this.slots[slot];
    if (buffer === undefined || buffer.size < size) {
      const doubled = Math.min(2 * (buffer?.size ?? 0), this.device.limits.maxBufferSize);
      const usage = Usage.STORAGE | Usage.UNIFORM | Usage.COPY_SRC | Usage.COPY_DST | Usage.INDIRECT;
      this.all.push((buffer = this.slots[slot] = this.device.createBuffer({ size: Math.max(size, doubled), usage })));
    }
    return { buffer, offset: 0, size };
  }

  destroy(): void {
    this.slots.length = 0;
    for (const buffer of this.all.splice(0)) buffer.destroy();
  }
}`;

/** With no size to give, a longer buffer would be taken for one that is worked on whole. */
const sized = (
  isExact: boolean,
): string => `function sized(name: string, given: BufferArgument, usages: (keyof typeof Usage)[], size: number): Part {
  const part = partOf(name, given, usages);
  if (part.size ${isExact ? '!==' : '<'} size) throw new RangeError(\`\${name} must have ${isExact ? 'exactly' : 'at least'} \${size} bytes, and has \${part.size}.\`);
  return { ...part, size };
}`;

const dispatchesOf = ({ rehearsal }: Piece): Extract<Action, { tag: 'dispatch' }>[] =>
  rehearsal.actions.filter((action) => action.tag === 'dispatch');

/** Prints each kernel once. A binding that always holds whole vectors may be declared as vectors, which load faster. */
function shadersOf({ pieces, kernels }: Plan, shaders: Shaders): Map<string, Shader> {
  const whole = new Map<string, boolean[]>();
  for (const piece of pieces)
    for (const { kernel, bindings } of dispatchesOf(piece)) {
      const isWhole = (bound: Part | Words): boolean => {
        const { term, times, plus } = 'of' in bound ? (piece.formulas[bound.size] as Formula) : { times: 1, plus: 1 };
        return (times * (term?.quotient === undefined ? piece.step : 1)) % 16 === 0 && plus % 16 === 0;
      };
      const flags = bindings.map((bound, i) => isWhole(bound) && whole.get(kernel)?.[i] !== false);
      whole.set(kernel, flags);
    }
  const positions = (flags: boolean[]): number[] => [...flags.keys()].filter((i) => flags[i] === true);
  return new Map([...whole].map(([hash, flags]) => [hash, shaders.add(kernels.get(hash) as Kernel, positions(flags))]));
}

function usagesOf(name: string, { pieces }: Plan, shaders: ReadonlyMap<string, Shader>): string[] {
  const usesIn = (action: Action): [unknown, string][] => {
    if (action.tag === 'clear') return [[action.part, 'COPY_DST']];
    if (action.tag === 'copy')
      return [
        [action.from, 'COPY_SRC'],
        [action.to, 'COPY_DST'],
      ];
    if (action.tag !== 'dispatch') return [];
    const spaceAt = (i: number): string => shaders.get(action.kernel)?.bindings[i]?.space.toUpperCase() ?? '';
    return [
      [action.workgroups, 'INDIRECT'],
      ...action.bindings.map((bound, i): [unknown, string] => [bound, spaceAt(i)]),
    ];
  };
  const uses = pieces.flatMap(({ rehearsal }) => rehearsal.actions.flatMap(usesIn));
  return [...new Set(uses.filter(([part]) => (part as Partial<Part>).of === name).map(([, usage]) => usage))]
    .sort()
    .reverse();
}

const hostBytesOf = ({ rehearsal }: Piece): number =>
  hostWordsIn(rehearsal).reduce((bytes, { words }) => bytes + roomFor(words.length), 0);

/** Neighbouring pieces, joined where they have the same `key`. */
function runsOf(pieces: readonly Piece[], key: (piece: Piece) => string): { from: number; to: number; key: string }[] {
  const runs: { from: number; to: number; key: string }[] = [];
  for (const piece of pieces) {
    const last = runs.at(-1);
    const own = key(piece);
    if (last?.to === piece.from - piece.step && last.key === own) last.to = piece.to;
    else runs.push({ from: piece.from, to: piece.to, key: own });
  }
  return runs;
}

function rangeText(pieces: readonly Piece[]): string {
  const step = pieces[0]?.step ?? 1;
  const runs = runsOf(pieces, () => '').map(({ from, to }) => (from === to ? `${from}` : `from ${from} to ${to}`));
  return `${step === 1 ? 'a whole number' : `a multiple of ${step}`}, ${runs.join(' or ')}`;
}

function shown(point: Readonly<Record<string, unknown>>): string {
  const pairs = Object.entries(point).map(([name, value]) => `${name}=${literal(value)}`);
  return remark(pairs.join(' ') || 'nothing');
}

function byteLengthsOf({ free, pieces }: Plan, size: string): string {
  const lengths = (piece: Piece): string => {
    const speller = new Speller(piece, size);
    const members = Object.entries(piece.rehearsal.sizes).map(
      ([name, quantity]) => `${keyOf(name)}: ${speller.quantity(quantity)}`,
    );
    return `{ ${members.join(', ')} }`;
  };
  const about = '/** How many bytes each buffer needs.';
  if (free === undefined)
    return `${about} */\nexport function byteLengths(): Record<keyof Buffers, number> {\n  return ${lengths(pieces[0] as Piece)};\n}`;
  const step = pieces[0]?.step ?? 1;
  const cases = runsOf(pieces, lengths).map(
    ({ from, to, key }) =>
      `    if (${from === to ? `${size} === ${from}` : `${size} >= ${from} && ${size} <= ${to}`}) return ${key};\n`,
  );
  return `${about} It refuses a size that this module cannot take. */
export function byteLengths(${size}: number): Record<keyof Buffers, number> {
  if (Number.isInteger(${size})${step === 1 ? '' : ` && ${size} % ${step} === 0`}) {
${cases.join('')}  }
  throw new RangeError(${quoted(`${free} must be ${rangeText(pieces)}; got `)} + String(${size}));
}`;
}

function encodeOf(plan: Plan, size: string, shaders: ReadonlyMap<string, Shader>): string[] {
  const { free, pieces, buffers } = plan;
  const given = Object.keys(buffers).map(
    (name) =>
      `${keyOf(name)}: sized(${quoted(name)}, ${memberOf('buffers', name)}, ${literal(usagesOf(name, plan, shaders))}, ${memberOf('sizes', name)}),`,
  );
  const used = new Set(pieces.flatMap(({ sources }) => [...sources.values()].map(({ parameter }) => parameter)));
  const words = [...used].map(
    (name) => `${keyOf(name)}: new Uint32Array(${memberOf('types', name)}.pack(${memberOf('values', name)})),`,
  );
  const runs = runsOf(
    pieces,
    (piece) =>
      statementsOf(piece, size, shaders, new Names(`${declared} ${locals} ${size}`)).join('\n') ||
      '// There is nothing to do.',
  );
  const branches = runs.flatMap(({ to, key }, i) => {
    const test = i === runs.length - 1 ? '' : `if (${size} <= ${to}) `;
    return [`${i === 0 ? '' : '} else '}${test}{`, ...indented(key.split('\n'))];
  });
  const body = runs.length === 1 ? runs.flatMap(({ key }) => key.split('\n')) : [...branches, '}'];
  return [
    'assertEncoder(encoder);',
    `assertObject('buffers', buffers, ${quoted(`{ ${Object.keys(buffers).map(keyOf).join(', ')} }`)});`,
    'assertValues(values);',
    ...(free === undefined ? [] : [`const ${size} = ${memberOf('values', free)};`]),
    `const sizes = byteLengths(${free === undefined ? '' : size});`,
    ...['const given = {', ...indented(given), '};'],
    ...(words.length === 0 ? [] : ['const words = {', ...indented(words), '};']),
    `const commands = new Commands(device, encoder, ${Math.max(...pieces.map(hostBytesOf))});`,
    ...['try {', ...indented(body), '} finally {', '  commands.end();', '}'],
  ];
}

export function familyModule(plan: Plan, abilities: Abilities): string[] {
  const { free, pieces, buffers, parameters } = plan;
  const names = new Names(`${declared} ${locals}`);
  const [codecs, shaders, size] = [new Codecs(names), new Shaders(abilities), names.fresh(free ?? 'size')];
  const printed = shadersOf(plan, shaders);
  const fixed: Point = Object.fromEntries(Object.entries(plan.shape).filter(([name]) => name !== free));
  const open = [...(free === undefined ? [] : [free]), ...Object.keys(parameters)];
  const bufferMembers = Object.entries(buffers).flatMap(([name, type]) => {
    codecs.add(name, type);
    const usages = usagesOf(name, plan, printed).join(' | ') || 'any';
    return [`/** ${remark(showType(type))}, with the usage ${usages} */`, `readonly ${keyOf(name)}: BufferArgument;`];
  });
  const valueMembers = [
    ...(free === undefined ? [] : [`readonly ${keyOf(free)}: number;`]),
    ...Object.entries(parameters).map(([name, type]) => `readonly ${keyOf(name)}: ${codecs.add(name, type)};`),
  ];
  const freedom = [...(free === undefined ? [] : [`${free}, ${rangeText(pieces)}`]), ...Object.keys(parameters)];
  const howToFree =
    plan.unnamed.length === 0
      ? ''
      : `\n * To free ${remark(plan.unnamed.join(' or '))}, emit with --free NAME, if the program treats no value of it apart.`;
  const body = encodeOf(plan, size, printed);
  const uses = (text: string): boolean => body.some((line) => line.includes(text));
  const keys = (list: readonly string[]): string => remark(`{ ${list.map(keyOf).join(', ')} }`);
  return [
    `/**
 * ${remark(plan.name)}, for WebGPU. isokernel emitted this module, which imports nothing.
 *
 *     const program = await create(await adapter.requestDevice(requirements));
 *     program.encode(encoder, ${keys(Object.keys(buffers))}${open.length === 0 ? '' : `, ${keys(open)}`});
 *
 * Free at run time: ${remark(freedom.join('; ') || 'nothing')}.
 * Fixed: ${shown({ ...fixed, ...plan.fixed })}.${howToFree}
 * Tiling: ${shown(plan.tiling)}.
 */`,
    shaders.requirements,
    `/** What this module was emitted for, and cannot change. */\nexport const shape = ${literal(fixed)} as const;`,
    ...codecs.declarations,
    block('export interface Buffers {', bufferMembers),
    `/** What may change from call to call. */\n${block('export interface Values extends Partial<typeof shape> {', valueMembers)}`,
    `export interface Program {
  /** Adds the whole program to an encoder that has no open pass. */
  encode(encoder: GPUCommandEncoder, buffers: Buffers, values${open.length === 0 ? '?' : ''}: Values): void;
  /** Destroys the scratch buffers. Submit what was encoded first. */
  destroy(): void;
}`,
    byteLengthsOf(plan, size),
    `/** Compiles it. It fails if the device lacks any of the \`requirements\`. */
export async function create(device: GPUDevice): Promise<Program> {
  ${uses('compiled.') ? 'const compiled = ' : ''}await compile(device, kernels);
  const scratch = new Scratch(device);

  function encode(encoder: GPUCommandEncoder, buffers: Buffers, values: Values${open.length === 0 ? ' = {}' : ''}): void {
${indented(indented(body)).join('\n')}
  }

  return { encode, destroy: () => scratch.destroy() };
}`,
    `function assertValues(values: Values): void {
  const free: string[] = ${literal(open)};
  assertObject('values', values, \`{ \${free.join(', ')} }\`);
  for (const name of free) if (!(name in values)) throw new TypeError(\`\${name} is missing.\`);
  for (const [name, value] of Object.entries(values)) {
    const fixed: unknown = shape[name as keyof typeof shape];
    if (free.includes(name) || value === fixed) continue;
    if (fixed === undefined) throw new TypeError(\`This module takes no \${name}. It takes \${free.join(', ') || 'no values'}.\`);
    throw new RangeError(\`\${name} is fixed at \${String(fixed)}. Emit another module for \${String(value)}.\`);
  }
}`,
    sized(free === undefined),
    ...(uses('slice(') ? [slice] : []),
    scratch,
    runtime,
    ...codecs.definitions,
    shaders.definitions,
  ];
}
