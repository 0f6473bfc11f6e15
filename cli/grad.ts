/** `--grad`: the gradients of the sum of all outputs for `run`, and the kernels of both modes for `emit`. */
import { forwardKernel, gradientType, hasFloats, outputsOf, reverseKernel } from '../interpreters/grad/index.js';
import { noSuch } from '../laws/case-file/field.js';
import { derivativeSize, floatsIn } from '../laws/gradient/modes.js';
import { InputError, orThrow } from '../laws/target.js';
import { defer } from '../src/free/free.js';
import type { DeviceBuffer } from '../src/gpu/device/buffer.js';
import type { Device } from '../src/gpu/device/device.js';
import type { Gpu } from '../src/gpu/program.js';
import type { Kernel } from '../src/ir/kernel.js';
import { slotsOf, type Source } from '../src/ir/source.js';
import { viewOf } from '../src/types/pack.js';
import type { Outputs, TargetOptions } from './target.js';

type Wanted = NonNullable<TargetOptions['grad']>;

/** The buffers that `--grad` names, out of those that can have a gradient; with no names, the `usual` ones. */
export function namesFor(wanted: Wanted, known: readonly string[], usual = known): readonly string[] {
  const names = wanted === true ? usual : wanted;
  const stray = names.find((name) => !known.includes(name));
  if (stray !== undefined) throw new InputError(`--grad: ${noSuch('buffer of floats', stray, known)}.`);
  if (names.length === 0) throw new InputError('--grad: there is no input buffer of floats.');
  return names;
}

/** A kernel's float buffers: all of them, those that it writes, and those that `--grad` means. */
export function rolesIn(source: Source, wanted: Wanted): { sources: readonly string[]; results: string[] } {
  const written = orThrow(outputsOf(source));
  const floats = (slotsOf(source) ?? []).flatMap((slot) => ('type' in slot && hasFloats(slot.type) ? slot.name : []));
  const inputs = floats.filter((name) => !written.includes(name));
  return {
    sources: namesFor(wanted, floats, inputs.length > 0 ? inputs : floats),
    results: floats.filter((name) => written.includes(name)),
  };
}

export function bothKernels(source: Source, wanted: Wanted): Kernel[] {
  const { sources, results } = rolesIn(source, wanted);
  const names = [...new Set([...sources, ...results])];
  return [orThrow(forwardKernel(source, names)).kernel, orThrow(reverseKernel(source, names)).kernel];
}

/** Gives `reverse` a gradient of ones for each result and of zeros for each other source, and then reads those of the sources. */
export const gradientsOfSum = (
  device: Device,
  bufferOf: (name: string) => DeviceBuffer,
  { sources, results }: { readonly sources: readonly string[]; readonly results: readonly string[] },
  reverse: (gradients: Readonly<Record<string, DeviceBuffer>>) => Gpu<unknown>,
): Gpu<Outputs> =>
  defer(function* () {
    const gradients = new Map<string, DeviceBuffer>();
    for (const name of new Set([...sources, ...results])) {
      const { type, size } = bufferOf(name);
      const bytes = new Uint8Array(derivativeSize(type, size));
      const view = viewOf(bytes);
      if (results.includes(name))
        for (const { derivative } of floatsIn(type, size)) view.setFloat32(derivative, 1, true);
      gradients.set(name, yield* device.fromBytes(gradientType(type), bytes));
    }
    yield* reverse(Object.fromEntries(gradients));
    if (results.length === 0)
      throw new InputError('--grad: no buffer of floats is written, so there is no sum to differentiate.');
    const read: [string, Outputs[string]][] = [];
    for (const name of sources) {
      const gradient = gradients.get(name) as DeviceBuffer;
      read.push([name, { type: gradient.type, bytes: yield* gradient.readBytes() }]);
    }
    return Object.fromEntries(read);
  });
