/** The module of one kernel. Its grid, the lengths of its arrays and its uniforms all stay free. */
import { type Abilities, type BindingSlot, bindingsOf, type Kernel, layoutOf } from '../../src/index.js';
import { showType } from '../ir/index.js';
import { codecNames, Codecs } from './codecs.js';
import { roomFor, runtime, runtimeNames } from './runtime.js';
import { byGroup, Shaders } from './shaders.js';
import { block, keyOf, literal, memberOf, Names, quoted, remark } from './text.js';

const grids = `/** A count along x, or along up to three axes. */
export type Extent = number | readonly [number, number?, number?];

/** So many workgroups, enough of them for so many invocations, or as many as the first three u32 of a buffer say. */
export type Grid =
  { readonly workgroups: Extent } | { readonly invocations: Extent } | { readonly indirect: BufferArgument };`;

const helpers = `function workgroupsOf(grid: Grid): number[] | Part {
  const form = '{ workgroups }, { invocations } or { indirect }';
  assertObject('grid', grid, form);
  const keys = Object.keys(grid).join(', ');
  if (!['workgroups', 'invocations', 'indirect'].includes(keys)) throw new TypeError(\`grid must be \${form}; got { \${keys} }.\`);
  if ('indirect' in grid) return partOf('indirect', grid.indirect, ['INDIRECT']);
  const counts = ['workgroups' in grid ? grid.workgroups : grid.invocations].flat();
  if (counts.length < 1 || counts.length > 3 || counts.some((count) => !Number.isInteger(count) || Number(count) < 0))
    throw new RangeError(\`A grid has one to three whole numbers; got \${counts.join(', ')}.\`);
  return workgroupSize.map((side, axis) => Math.ceil((counts[axis] ?? 1) / ('workgroups' in grid ? 1 : side)));
}`;

const uniforms = `/** A uniform is a value, or a buffer that holds one. */
function uniform<T>(commands: Commands, name: string, type: Codec<T>, given: T | GPUBuffer | undefined): Part {
  if (given === undefined) throw new TypeError(\`\${name} is missing.\`);
  return typeof given === 'object' && given !== null && 'mapState' in given
    ? partOf(name, given, ['UNIFORM'])
    : commands.words(new Uint32Array(type.pack(given)));
}`;

/** A binding's member of `Bindings`, and what is bound for it. */
function argumentFor(slot: BindingSlot, codecs: Codecs): { readonly member: string[]; readonly resources: string[] } {
  const [name, given] = [quoted(slot.name), memberOf('bindings', slot.name)];
  const declared = (type: string): string => `readonly ${keyOf(slot.name)}: ${type};`;
  if (!('type' in slot))
    return { member: [declared(slot.space === 'sampler' ? 'GPUSampler' : 'GPUTextureView')], resources: [given] };
  const host = codecs.add(slot.name, slot.type);
  const usage = slot.space === 'uniform' ? "['UNIFORM']" : "['STORAGE']";
  if (slot.space === 'uniform' && slot.count === undefined)
    return {
      member: [declared(`${host} | GPUBuffer`)],
      resources: [`uniform(commands, ${name}, ${memberOf('types', slot.name)}, ${given})`],
    };
  const about = `/** ${remark(showType(slot.type))}, ${{ read: 'read', write: 'written', 'read-write': 'updated' }[slot.access]} */`;
  if (slot.count === undefined)
    return { member: [about, declared('BufferArgument')], resources: [`partOf(${name}, ${given}, ${usage})`] };
  const each = Array.from(
    { length: slot.count },
    (_, i) => `partOf(${quoted(`${slot.name}[${i}]`)}, ${given}?.[${i}], ${usage})`,
  );
  return { member: [about, declared(`readonly [${each.map(() => 'BufferArgument').join(', ')}]`)], resources: each };
}

export function kernelModule(kernel: Kernel, abilities: Abilities): string[] {
  const codecs = new Codecs(
    new Names(`${runtimeNames} ${codecNames} Bindings Extent Grid Program create uniform workgroupsOf workgroupSize`),
  );
  const shaders = new Shaders(abilities);
  const shader = shaders.add(kernel);
  const slots = bindingsOf(kernel);
  const given = slots.map((slot) => argumentFor(slot, codecs));
  const room = slots.reduce(
    (bytes, slot) =>
      bytes + (slot.space === 'uniform' && slot.count === undefined ? roomFor(layoutOf(slot.type).size / 4) : 0),
    0,
  );
  const [members, bound] = [given.flatMap(({ member }) => member), given.flatMap(({ resources }) => resources)];
  const resources = byGroup(shader, bound);
  return [
    `/**
 * The kernel ${remark(kernel.name)}, for WebGPU. isokernel emitted this module, which imports nothing.
 *
 *     const program = await create(await adapter.requestDevice(requirements));
 *     program.encode(encoder, { ${remark(slots.map(({ name }) => keyOf(name)).join(', '))} }, { invocations });
 *
 * Free at run time: the grid, the length of each run-time-sized array, and each uniform.
 */`,
    shaders.requirements,
    `export const workgroupSize = ${literal(kernel.workgroup)} as const;`,
    ...codecs.declarations,
    block('export interface Bindings {', members),
    grids,
    `export interface Program {
  /** Adds one dispatch to an encoder that has no open pass. */
  encode(encoder: GPUCommandEncoder, bindings: Bindings, grid: Grid): void;
}

/** Compiles it. It fails if the device lacks any of the \`requirements\`. */
export async function create(device: GPUDevice): Promise<Program> {
  const compiled = await compile(device, kernels);
  return {
    encode(encoder, bindings, grid) {
      assertEncoder(encoder);
      assertObject('bindings', bindings, ${quoted(`{ ${slots.map(({ name }) => keyOf(name)).join(', ')} }`)});
      const commands = new Commands(device, encoder, ${room});
      try {
        const resources: GPUBindingResource[] = [
${resources.map((resource) => `          ${resource},\n`).join('')}        ];
        commands.dispatch(compiled.${shader.name}, resources, workgroupsOf(grid));
      } finally {
        commands.end();
      }
    },
  };
}`,
    helpers,
    ...(room > 0 ? [uniforms] : []),
    runtime,
    ...codecs.definitions,
    shaders.definitions,
  ];
}
