/** `isokernel emit`: prints the kernels that a target would load. It needs no device, unless --on asks for one's abilities. */
import { printPtx } from '../../interpreters/ptx/index.js';
import { abilitiesOf as ptxAbilities, targetNamed } from '../../interpreters/ptx/target.js';
import { portableAbilities, readingOf } from '../../interpreters/typescript/source.js';
import { printWgsl } from '../../interpreters/wgsl/index.js';
import { kernelError } from '../../src/gpu/error.js';
import { faultsOf } from '../../src/ir/check/index.js';
import { kernelCodec } from '../../src/ir/json/codec.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { findBackends } from '../backends.js';
import { Status } from '../failure.js';
import { destinationFor } from '../files.js';
import { abilitiesOf } from '../limits.js';
import type { Options } from '../options.js';
import { InputError, orThrow } from '../../laws/target.js';
import type { Target } from '../target.js';
import { typeScriptOf } from '../typescript.js';
import { forWebgpu } from '../webgpu-kernel.js';
import { jsonOf, print, printJson } from '../terminal.js';

function encode(kernel: Kernel): unknown {
  const faults = faultsOf(kernel);
  if (faults.length > 0) throw kernelError('refused', kernel.name, faults);
  return kernelCodec.encode(kernel);
}

export async function emit(target: Target, options: Options): Promise<Status> {
  const { to, on, arch, output } = options;
  const json = options.json === true;
  if (on !== undefined && on.length > 1) throw new InputError('emit prints for one back end at a time.');
  if (arch !== undefined && to !== 'ptx') throw new InputError('--arch is an option of --to ptx only.');
  const [stray] = (['free', 'tuning'] as const).filter((name) => options[name] !== undefined && to !== 'ts');
  if (stray !== undefined) throw new InputError(`--${stray} is an option of --to ts only.`);
  const destination = output === undefined ? undefined : destinationFor('--output', output, json);

  async function finish(each: readonly unknown[], text: string): Promise<Status> {
    destination?.assertNoInput();
    await destination?.write(text.endsWith('\n') ? text : `${text}\n`);
    if (json) printJson({ ok: true, to, kernels: each, output });
    else if (destination === undefined) print(text);
    return Status.fine;
  }
  if (to === 'ts') {
    const text = await typeScriptOf(target, options);
    return finish([{ name: target.name, text }], text);
  }
  // The oldest architecture's text runs on every card.
  const architecture = targetNamed(arch ?? 'sm_75');
  const device = on === undefined ? undefined : (await findBackends(options)).present[0]?.info.abilities;
  const asked = abilitiesOf(options);
  const abilities = { ...(device ?? (to === 'ptx' ? ptxAbilities(architecture) : portableAbilities)), ...asked };
  const kernels = [...new Set(await target.sources(abilities))].map(to === 'wgsl' ? forWebgpu : readingOf);

  if (to === 'json') {
    const encoded = kernels.map(encode);
    return finish(encoded, jsonOf(encoded.length === 1 ? encoded[0] : encoded));
  }
  // With no device in mind, a kernel that uses f16 or subgroups is printed with them.
  const wgslOptions = device === undefined ? {} : { abilities };
  const printed = kernels.map((kernel) => ({
    name: kernel.name,
    text: orThrow(to === 'ptx' ? printPtx(kernel, { arch: architecture.name }) : printWgsl(kernel, wgslOptions)),
  }));
  const heading = (index: number): string =>
    printed.length === 1 ? '' : `// Module ${index + 1} of ${printed.length}\n`;
  return finish(printed, printed.map(({ text }, index) => heading(index) + text).join('\n'));
}
