/** A `.wgsl` file and its case file as a target of the command line. */
import { drawInputs } from '../../laws/cases/inputs.js';
import { type Choice, pointFault } from '../../src/family/space.js';
import { defer } from '../../src/free/free.js';
import type { DeviceBuffer } from '../../src/gpu/device/buffer.js';
import type { Device } from '../../src/gpu/device/device.js';
import { fromPromise, type Gpu } from '../../src/gpu/program.js';
import { isIdentifier } from '../../src/wgsl/syntax/text.js';
import { InputError, type Subject } from '../../laws/target.js';
import { vjpProgram } from '../../interpreters/grad/index.js';
import { bothKernels, gradientsOfSum, rolesIn } from '../grad.js';
import type { OnReady, Output, Outputs, Results, Target, TargetOptions } from '../target.js';
import { notify } from '../terminal.js';
import type { Case } from '../../laws/case-file/decode.js';
import { openShader } from '../../laws/disk/case-files.js';
import { subjectOf } from '../../laws/case-file/family.js';
import { imageOf, type Resource } from '../../laws/case-file/resources.js';
import { bind, dispatch, gridOf, matchBindings, refusalOf } from '../../laws/case-file/setup.js';
import type { Settings, Variants } from '../../laws/case-file/variants.js';

const runOnce = (
  device: Device,
  testCase: Case,
  variants: Variants,
  { seed, grad }: TargetOptions,
  onReady: OnReady | undefined,
): Gpu<Results> =>
  defer(function* () {
    const shader = variants.at(variants.single);
    const { source } = shader;
    if (shader.macros === undefined) throw refusalOf(shader);
    // First, so that on WebGPU a text that we cannot read gets the compiler's verdict and not ours.
    yield* device.load(source);
    if (source.bindings === undefined) throw refusalOf(shader);
    const given = matchBindings(testCase.buffers, [shader]);
    const idle = shader.resources().filter(({ name }) => source.unused?.includes(name) === true && given.has(name));
    const resources = new Map<string, Resource>();
    for (const slot of [...source.bindings, ...idle])
      resources.set(slot.name, (yield* fromPromise(() => bind(testCase, given, slot, shader))).resource);
    const workgroups = gridOf(testCase, shader);

    const memories = [...resources].flatMap(([name, resource]) =>
      'sampler' in resource ? [] : [{ name, ...resource }],
    );
    const written = memories.filter(({ writable }) => writable);
    onReady?.(Object.fromEntries(written.map(({ name, type }) => [name, type])));
    const inputs = drawInputs(
      Object.fromEntries(memories.map(({ name, type, contents }) => [name, { input: type, ...contents }])),
      { seed },
    );
    const buffers = new Map<string, DeviceBuffer>();
    for (const { name, type } of memories)
      buffers.set(name, yield* device.fromBytes(type, inputs[name] as Uint8Array, { label: name }));
    const program = dispatch(device, { shader, workgroups, resources }, buffers);
    const bufferOf = (name: string): DeviceBuffer => buffers.get(name) as DeviceBuffer;
    const reverse = (seeds: Readonly<Record<string, DeviceBuffer>>): Gpu<unknown> =>
      vjpProgram(
        device,
        program,
        Object.entries(seeds).map(([name, seed]) => [bufferOf(name), seed]),
      );
    let gradients: Outputs | undefined;
    if (grad === undefined) yield* program;
    else gradients = yield* gradientsOfSum(device, bufferOf, rolesIn(source, grad), reverse);
    const outputs: Record<string, Output> = {};
    for (const { name, type, texture } of written) {
      const bytes = yield* bufferOf(name).readBytes();
      outputs[name] = { type, bytes, ...(texture && { shape: imageOf(texture) }) };
    }
    return { outputs, gradients };
  });

/** `--shape case=NAME` is the only shape that a .wgsl file takes. */
function caseWanted({ shape: { case: wanted, ...others } }: TargetOptions): Choice | undefined {
  const [other] = Object.keys(others);
  if (other !== undefined)
    throw new InputError(
      `--shape ${other}: a .wgsl file's sizes are in its case file, and --shape takes only case=NAME.`,
    );
  return wanted;
}

/** A value from the command line. It is a number only if that prints as it was typed: `1.0` is not `1` in WGSL. */
const choiceOf = (text: string): Choice =>
  String(Number(text)) === text && Number.isFinite(Number(text)) ? Number(text) : text;

function assignment(option: string, argument: string): [name: string, value: string | undefined] {
  const [, name = '', value] = /^([^=]*)(?:=(.*))?$/s.exec(argument) ?? [];
  if (!isIdentifier(name.trim()) && !/^\d+$/.test(name))
    throw new InputError(`${option} ${argument}: expected a name first.`);
  return [name.trim(), value?.trim()];
}

function sweepOf(argument: string): [string, Choice[]] {
  const [name, list = ''] = assignment('--sweep', argument);
  // A comma inside brackets belongs to its value, as in `array<f32, 4>`.
  const values = list.split(/,(?![^<(]*[>)])/).map((value) => value.trim());
  if (values.includes('')) throw new InputError(`--sweep ${argument}: expected NAME=VALUE,VALUE.`);
  return [name, values.map(choiceOf)];
}

function settingsOf({ define, sweep, tiling, entry, waitsOnWorkgroups }: TargetOptions): Settings {
  const defines = define.map((argument) => assignment('-D', argument));
  const swept = new Map<string, Choice[]>();
  for (const [name, values] of sweep.map(sweepOf)) swept.set(name, [...(swept.get(name) ?? []), ...values]);
  return {
    defines: Object.fromEntries(defines.map(([name, value]) => [name, value === undefined ? true : choiceOf(value)])),
    sweep: Object.fromEntries(swept),
    tiling,
    entry,
    waitsOnWorkgroups,
  };
}

export async function wgslTarget(path: string, options: TargetOptions): Promise<Target> {
  const settings = { ...settingsOf(options), case: options.case, include: options.include };
  const { all, cases, variantsOf } = openShader(path, { ...settings, only: caseWanted(options) });
  const [first] = cases as [Case];
  let isUncompared = first.expect.size > 0 || first.specification !== undefined;
  const needCase = (): void => {
    if (options.case === undefined)
      throw new InputError(`Running ${path} needs --case FILE, which gives its workgroups and buffers.`);
  };
  const single = (): Variants => {
    if (cases.length > 1) notify(`Taking the first of ${cases.length} cases. --shape case=NAME picks another.`);
    const variants = variantsOf(first);
    variants.assertNames([variants.single]);
    variants.idleDefines([variants.single]).forEach(notify);
    return variants;
  };
  return {
    name: path,
    accept: first.accept,
    async subjects() {
      needCase();
      const subjects: Subject[] = [];
      for (const testCase of cases) {
        const variants = variantsOf(testCase);
        const fault = pointFault(variants.sweep, options.tiling);
        if (fault !== undefined) throw new InputError(`--tiling must pick from the sweep: ${fault}.`);
        const subject = await subjectOf(path, testCase, variants, options.seed);
        variants.idleDefines(variants.tilings()).forEach(notify);
        const hasNamesake = all.some((other) => other !== testCase && other.name === testCase.name);
        const details = [
          ...(hasNamesake ? [`--shape case=${all.indexOf(testCase) + 1}`] : []),
          ...options.define.map((define) => `-D ${define}`).sort(),
        ];
        subjects.push({ ...subject, problem: { file: options.case ?? path, details } });
      }
      return subjects;
    },
    run: (device, onReady) =>
      defer(() => {
        needCase();
        if (isUncompared) notify(`run does not compare its outputs with the case's "expect". isokernel check does.`);
        isUncompared = false;
        return runOnce(device, first, single(), options, onReady);
      }),
    sources() {
      const variants = single();
      const { source } = variants.at(variants.single);
      return options.grad === undefined ? [source] : bothKernels(source, options.grad);
    },
  };
}
