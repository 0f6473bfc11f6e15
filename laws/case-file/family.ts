/**
 * A case as a family, so that the same laws and tuner serve it: its sweep is the tiling, and it has one shape.
 * All tilings share their inputs. A buffer whose size or contents depend on the tiling cannot be shared, so the
 * program makes it for itself, and it is left out of the comparison between tilings.
 */
import type { CheckOptions } from '../options.js';
import type { CaseFileFamily } from '../subject.js';
import type { BufferDescription } from '../../src/family/buffers.js';
import type { Family } from '../../src/family/family.js';
import { type Point, pointKey } from '../../src/family/space.js';
import { jsonFileOf } from '../../src/formats/json.js';
import type { Shader } from '../../src/wgsl/read.js';
import { failedAssertion } from '../../src/wgsl/statements.js';
import type { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import type { WgslSource } from '../../src/ir/source.js';
import { type Finding, showLocation } from '../../src/ir/finding.js';
import type { Subject } from '../target.js';
import { type Case, decodeCases } from './decode.js';
import { bytesFor } from './contents.js';
import { expectedValues, specificationIn, writtenRanges } from './expect.js';
import { type Field, matchName, type Placed } from './field.js';
import { type Files, noFiles } from './files.js';
import type { DataResource, Resource } from './resources.js';
import { bind, type Bound, dispatch, type Dispatch, gridOf, matchBindings, refusalOf } from './setup.js';
import { Scope } from './values.js';
import { Variants } from './variants.js';

const faultOf = ({ source: { reading } }: Shader): Finding | undefined =>
  reading._tag === 'Left' ? reading.left[0] : undefined;

function describe(memory: DataResource, output: Placed | undefined, scope: Scope): BufferDescription {
  const { type, contents, writable, texture } = memory;
  // Blocks are weights, however the shader declares them.
  if (!writable || contents.blocks !== undefined) return { input: type, ...contents };
  // A sentinel does not survive in a channel of fewer than 32 bits.
  if (output === undefined || (texture !== undefined && !texture.format.includes('32')))
    return { inout: type, ...contents };
  return { output: type, ...contents, written: writtenRanges(memory, output, scope) };
}

/** A case's family, what it asks of a check, and the writable buffers that a check cannot compare. */
export async function subjectOf(
  file: string,
  testCase: Case,
  variants: Variants,
  seed: number,
): Promise<Subject & { readonly own: CheckOptions }> {
  const tilings = variants.tilings();
  variants.assertNames(tilings);
  const readable = tilings.filter((tiling) => faultOf(variants.at(tiling)) === undefined);
  const shaders = readable.map((tiling) => variants.at(tiling));
  const [first] = shaders;
  if (first === undefined) throw refusalOf(variants.at(tilings[0] ?? {}));
  const given = matchBindings(testCase.buffers, shaders);

  const shared = new Map<string, Bound>();
  const varying = new Set<string>();
  const dispatches = new Map<string, Dispatch>();
  for (const tiling of readable) {
    const shader = variants.at(tiling);
    const resources = new Map<string, Resource>();
    for (const slot of shader.source.bindings ?? []) {
      const earlier = shared.get(slot.name);
      const bound = earlier?.scope.holdsFor(shader) === true ? earlier : await bind(testCase, given, slot, shader);
      if (earlier === undefined) shared.set(slot.name, bound);
      else if (bound !== earlier) varying.add(slot.name);
      resources.set(slot.name, bound.resource);
    }
    dispatches.set(pointKey(tiling), { shader, workgroups: gridOf(testCase, shader), resources });
  }

  const resultAt = (binding: string, field: Field): DataResource => {
    const resource = shared.get(binding)?.resource;
    if (resource === undefined || 'sampler' in resource || !resource.writable || resource.contents.blocks !== undefined)
      return field.refuse(`${binding} is not something that the entry point can write`);
    return varying.has(binding)
      ? field.refuse(`${binding} depends on the sweep, so tilings cannot be compared by it`)
      : resource;
  };
  const scope = new Scope(first, testCase.files);
  const outputs = matchBindings(testCase.outputs, shaders);
  for (const [binding, { field }] of outputs) resultAt(binding, field);
  const buffers: Record<string, BufferDescription> = {};
  for (const [binding, { resource }] of shared)
    if (!('sampler' in resource) && !varying.has(binding))
      buffers[binding] = describe(resource, outputs.get(binding), scope);
  for (const [binding, { value, field }] of matchBindings(testCase.ulps, shaders)) {
    resultAt(binding, field);
    buffers[binding] = { ...(buffers[binding] as BufferDescription), ulps: value } as BufferDescription;
  }
  if (varying.size > 0 && Object.values(buffers).every((description) => 'input' in description))
    testCase.field.at('buffers').refuse('every writable buffer depends on the sweep, so tilings cannot be compared');

  const expected: Record<string, unknown> = {};
  for (const [binding, placed] of matchBindings(testCase.expect, shaders))
    expected[binding] = await expectedValues(resultAt(binding, placed.field), placed, testCase, scope);
  const specification =
    testCase.specification !== undefined
      ? await specificationIn(testCase.specification, scope)
      : testCase.expect.size > 0
        ? () => expected
        : undefined;

  const family: CaseFileFamily = {
    isCaseFile: true,
    name: testCase.name === undefined ? file : `${file} (${testCase.name})`,
    shape: {},
    tiling: variants.sweep,
    buffers: () => buffers,
    shortlist: () => tilings,
    ...(specification === undefined ? {} : { specification }),
    // A const_assert is how a shader says which tilings it is meant for.
    impossible(_, tiling) {
      const fault = faultOf(variants.at(tiling));
      return fault?.message === failedAssertion && fault.at !== undefined
        ? `${showLocation(fault.at)}: ${fault.message}`
        : undefined;
    },
    *program(device, sharedBuffers, _, tiling) {
      const planned = dispatches.get(pointKey(tiling));
      if (planned === undefined) throw refusalOf(variants.at(tiling));
      const bound = new Map(Object.entries(sharedBuffers as Record<string, DeviceBuffer>));
      for (const [binding, resource] of planned.resources)
        if (varying.has(binding) && !('sampler' in resource))
          bound.set(binding, yield* device.fromBytes(resource.type, bytesFor(resource.type, resource.contents, seed)));
      yield* dispatch(device, planned, bound);
    },
  };
  const unchecked = [...shared]
    .filter(([binding, { resource }]) => varying.has(binding) && 'writable' in resource && resource.writable)
    .map(([binding]) => `${binding} depends on the sweep, so what is written to it was not compared`);
  return { family, own: optionsOf(testCase, Object.keys(buffers)), tilings: tilings.length, unchecked };
}

const NON_FINITE = new Map(Object.entries({ nan: NaN, inf: Infinity, '-inf': -Infinity }));

/** What the case asks of a check. */
function optionsOf({ accept, nonFinite: { value, field } }: Case, buffers: readonly string[]): CheckOptions {
  const known = accept.length === 0 ? {} : { accept };
  if (typeof value !== 'object') return { ...known, ...(value === true && { nonFinite: true }) };
  const nonFinite = new Map<string, number[]>();
  for (const [name, list] of Object.entries(value)) {
    const refuse = (): never => field.at(name).expected('a list of "nan", "inf" and "-inf"', list);
    const buffer = matchName(field.at(name), 'buffer', name, buffers);
    nonFinite.set(
      buffer,
      Array.isArray(list) ? list.map((each) => NON_FINITE.get(String(each)) ?? refuse()) : refuse(),
    );
  }
  return { ...known, nonFinite: Object.fromEntries(nonFinite) };
}

/** One case of a shader, ready for the laws. */
export interface WgslCase {
  readonly name?: string | undefined;
  readonly family: Family;
  readonly unchecked?: Subject['unchecked'];
  readonly options?: CheckOptions;
  readonly sourceAt: (tiling: Point) => WgslSource;
}

/** The cases of a case file's text or value, with no need of Node. It throws a `GpuError` for a refused shader. */
export async function wgslCases(
  text: string,
  file: string,
  json: unknown,
  { files = noFiles, seed = 1 }: { readonly files?: Files; readonly seed?: number } = {},
): Promise<WgslCase[]> {
  const caseFile = typeof json === 'string' ? jsonFileOf(json, 'case.json') : { name: 'case', value: json };
  const cases = decodeCases(caseFile, files).map(async (testCase): Promise<WgslCase> => {
    const variants = new Variants(file, text, testCase, {});
    const { family, own, unchecked } = await subjectOf(file, testCase, variants, seed);
    return { name: testCase.name, family, unchecked, options: own, sourceAt: (tiling) => variants.at(tiling).source };
  });
  return Promise.all(cases);
}
