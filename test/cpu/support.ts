/** Runs one dispatch on the evaluator, with host values, and keeps all that it says. */
import { array, bindingsOf, Gpu, inout, kernel, pack, runPromise, u32, unpack } from 'isokernel';
import type { Finding, Kernel } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import type { CpuOptions } from 'isokernel/cpu';
import { evaluateBounded } from '../../interpreters/cpu/bounded.js';
import { layoutOf } from '../../src/types/layout.js';

export const range = (count: number) => Array.from({ length: count }, (_, i) => i);
export const zeros = (count: number) => Array<number>(count).fill(0);

type Options = CpuOptions & { readonly workgroups?: number };

export async function dispatch(
  source: Kernel,
  values: Record<string, unknown>,
  { workgroups = 1, ...options }: Options = {},
) {
  const findings: Finding[] = [];
  const program = Gpu.withDevice(function* (device) {
    const [args, buffers] = [{}, {}];
    for (const { name, type } of bindingsOf(source)) args[name] = yield* device.buffer(type, values[name]);
    yield* device.dispatch(source, args, { workgroups });
    for (const name of Object.keys(args)) buffers[name] = Array.from(yield* args[name].read());
    return buffers as Record<string, number[]>;
  });
  const buffers = await runPromise(cpu({ onFinding: (finding) => findings.push(finding), ...options }), program);
  return { buffers, findings, kinds: findings.map(({ kind, warning }) => (warning ? `${kind} warning` : kind)) };
}

/** A kernel whose one binding is `out`, an array of u32 with an element for each invocation. */
export const onWords = (size: number, body, options: Options = {}) =>
  dispatch(
    kernel({ workgroup: [size], bindings: { out: inout(array(u32)) } }, ({ out }) => body(out)),
    { out: zeros(size * (options.workgroups ?? 1)) },
    options,
  );

/** The values and radii of each writable array of scalars. */
export function bounded(source: Kernel, values: Record<string, unknown>, { workgroups = 1, ...options }: Options = {}) {
  const slots = bindingsOf(source);
  const bindings = slots.map(({ name, type }) => ({ bytes: pack(type, values[name]).right }));
  const result = evaluateBounded({ kernel: source, workgroups: [workgroups, 1, 1], bindings, ...options });
  const outputs = result.outputs.map(({ binding, name, bytes, radiusAt }) => {
    const { type } = slots[binding]!;
    const contents = Array.from<number>(unpack(type, bytes).right);
    return [name, { values: contents, radii: contents.map((_, i) => radiusAt(i * layoutOf(type).stride)) }] as const;
  });
  return { ...result, buffers: Object.fromEntries(outputs) };
}

/** The number of the caller's line. */
export const here = () => Number(/:(\d+):\d+\)?$/.exec(new Error().stack!.split('\n')[2]!)![1]);
