/** A right kernel as a few lines of WGSL, and its mutants as replacements in that text. */
import { array, atomic, f32, family, i32, u32 } from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { completed } from '../../../src/family/space.js';
import { kernelOf } from '../../../src/ir/source.js';

export const [floats, words, ints, counters] = [array(f32), array(u32), array(i32), array(atomic(u32))];
const typeNames = new Map<unknown, string>([
  [f32, 'f32'],
  [floats, 'array<f32>'],
  [words, 'array<u32>'],
  [ints, 'array<i32>'],
  [counters, 'array<atomic<u32>>'],
]);

const reduction = (name, type, combined) => `
var<workgroup> ${name}s: array<${type}, SIZE>;
fn ${name}(me: u32, own: ${type}) -> ${type} {
  workgroupBarrier();
  ${name}s[me] = own;
  for (var half = SIZE / 2; half > 0; half /= 2) {
    workgroupBarrier();
    if me < half { let a = ${name}s[me]; let b = ${name}s[me + half]; ${name}s[me] = ${combined}; }
  }
  workgroupBarrier();
  return ${name}s[0];
}`;
const reductions = [
  ['total', 'f32', 'a + b'],
  ['greatest', 'f32', 'max(a, b)'],
  ['count', 'u32', 'a + b'],
  ['first', 'u32', 'min(a, b)'],
].map(([name, type, combined]) => [name, reduction(name, type, combined)]);

/** Declares the buffers and the sizes, and gives the body `i`, `me`, `group`, `groups` and `SIZE`. */
function shaderOf(body, buffers, shape, size) {
  const declared = Object.entries(buffers).map(([name, { input, output, inout, parameter }]) => {
    const space = parameter ? 'uniform' : input ? 'storage' : 'storage, read_write';
    return `var<${space}> ${name}: ${typeNames.get(parameter ?? input ?? output ?? inout)};`;
  });
  const bindings = [...declared, ...Object.keys(shape).map((name) => `var<uniform> ${name}: u32;`)];
  return readWgsl(`const SIZE = ${size}u;
${bindings.map((text, index) => `@group(0) @binding(${index}) ${text}`).join('\n')}
${reductions.flatMap(([name, text]) => (body.includes(`${name}(me`) ? [text] : [])).join('')}
@compute @workgroup_size(SIZE) fn main(@builtin(local_invocation_index) me: u32, @builtin(workgroup_id) place: vec3u,
    @builtin(num_workgroups) groups: vec3u) {
  let group = place.x + place.y * groups.x;
  let i = group * SIZE + me;
  ${body}
}`);
}

/**
 * `passes` are dispatched in order, over `workgroups(shape, size, pass)`. With `scratch`, they share one more buffer of
 * so many words. With `asText` the shader runs as it is, and so its grid is not folded.
 */
function familyOf(name, passes, { sizes = [64], workgroups, scratch, asText = false, ...problem }) {
  const built = new Map();
  const buffersAt = (shape) => ({ ...problem.buffers(shape), ...(scratch && { scratch: { inout: words } }) });
  // A mutant that does not compile would count as caught.
  const least = completed(problem.shape, {});
  for (const size of sizes) {
    built.set(
      size,
      passes.map((body) => shaderOf(body, buffersAt(least), least, size)),
    );
    if (!built.get(size).every(kernelOf)) throw new Error(`${name} is not valid WGSL.`);
  }
  return family({
    name,
    tiling: { size: sizes },
    ...problem,
    *program(device, given, shape, { size }) {
      const spare = scratch && { scratch: yield* device.zeros(words, scratch(shape, size)) };
      const all = { ...given, ...spare, ...shape };
      for (const [pass, source] of built.get(size).entries()) {
        const bound = Object.fromEntries(source.bindings.map((slot) => [slot.name, all[slot.name]]));
        yield* device.dispatch(asText ? source : kernelOf(source), bound, {
          workgroups: workgroups(shape, size, pass),
        });
      }
    },
  });
}

/** A mutant is `[text, replacement]`, or the members that it changes. */
export function entries(all) {
  const [right, wrong] = [{}, {}];
  for (const [name, { wgsl, mutants = {}, ...rest }] of Object.entries(all)) {
    const passes = [wgsl].flat();
    right[name] = familyOf(name, passes, rest);
    for (const [fault, change] of Object.entries(mutants)) {
      const [text = '', replacement = ''] = Array.isArray(change) ? change : [];
      if (!passes.some((body) => body.includes(text))) throw new Error(`${name} has no "${text}".`);
      const { wgsl: own = passes, ...changed } = Array.isArray(change) ? {} : change;
      const mutated = [own].flat().map((body) => body.replace(text, replacement));
      wrong[`${name}: ${fault}`] = familyOf(`${name}: ${fault}`, mutated, { ...rest, ...changed });
    }
  }
  return { right, wrong };
}
