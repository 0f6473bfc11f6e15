/** WGSL's extensions: which names exist, and which of them the reader lacks. What it lacks is unsupported, not invalid. */
import type { NameElem } from 'wesl/core';
import { isReadWriteFormat } from '../../ir/check/on-demand/textures.js';
import type { Kernel } from '../../ir/kernel.js';
import { orRefusal, Refusal, refuse, unsupported } from '../refusal.js';
import type { Syntax } from '../syntax/parse.js';

/** Those that are read, and those that only rendering uses. */
const enables = [
  ...['f16', 'subgroups', 'chromium_experimental_subgroup_matrix'],
  ...['clip_distances', 'dual_source_blending', 'primitive_index', 'view_instancing'],
];

const isLacking = (name: string): boolean =>
  /^(atomic_vec2u_min_max|subgroup_size_control|chromium_(experimental|internal|disable)_\w+|wgpu_\w+)$/.test(name) &&
  !enables.includes(name);

const languageFeatures = [
  ...['buffer_view', 'chromium_print', 'fragment_depth', 'immediate_address_space', 'linear_indexing'],
  ...['multisampled_array_textures', 'packed_4x8_integer_dot_product', 'pointer_composite_access'],
  ...['readonly_and_readwrite_storage_textures', 'sized_binding_array', 'subgroup_id', 'subgroup_uniformity'],
  ...['swizzle_assignment', 'texel_buffers', 'texture_and_sampler_let', 'texture_formats_tier1'],
  ...['uniform_buffer_standard_layout', 'unrestricted_pointer_parameters'],
];

export const namesIn = ({ declarations }: Syntax, kind: 'enable' | 'requires'): NameElem[] =>
  declarations.flatMap((node) =>
    node.kind === 'directive' && node.directive.kind === kind ? node.directive.extensions : [],
  );

/** Refuses an `enable` or a `requires` of something that does not exist. */
export function checkDirectives(syntax: Syntax): void {
  for (const node of namesIn(syntax, 'enable'))
    if (!enables.includes(node.name) && !isLacking(node.name))
      refuse(node, `expected an extension, found '${node.name}'. There are ${enables.join(', ')}`);
  for (const node of namesIn(syntax, 'requires'))
    if (!languageFeatures.includes(node.name)) refuse(node, `expected a language feature, found '${node.name}'`);
}

/** Under an extension that the reader lacks, what it refuses may well be valid. */
export function withExtensions<A>(syntax: Syntax, read: () => A): A {
  const lacking = namesIn(syntax, 'enable').find(({ name }) => isLacking(name));
  const result = orRefusal(read);
  if (!(result instanceof Refusal)) return result;
  if (lacking === undefined || result.kind === 'unsupported') throw result;
  const message = `the extension ${lacking.name} is not supported, and without it: ${result.message}`;
  throw new Refusal(message, result.where, false, 'unsupported');
}

/** The checker would call it invalid, but WebGPU has a feature for it. */
export function checkAccess({ globals }: Kernel): void {
  for (const slot of globals)
    if (slot.space === 'texture' && slot.access === 'read-write' && !isReadWriteFormat(slot) && slot.at !== undefined)
      unsupported(slot.at, `reading and writing one ${slot.format} texture, as texture-formats-tier2 allows,`);
}
