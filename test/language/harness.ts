/**
 * Runs the same tests on every back end, and on two more that make every lowering do its work: Dawn with no optional
 * feature, and the evaluator on kernels that were legalised for such a device.
 */
import { either as E } from 'fp-ts';
import { array, bindingsOf, executor, input, kernel, localIndex, output, type Executor } from 'isokernel';
import { afterAll, describe } from 'vitest';
import { legalise } from '../../interpreters/wgsl/legalise.js';
import { openContext } from '../../src/gpu/context.js';
import { portableLimits } from '../../src/ir/abilities.js';
import { isRuntimeSized } from '../../src/types/inspect.js';
import { backends, onDeno } from '../support/backends.js';
import { plainDawn } from '../webgpu/support.js';

export const range = (count: number) => Array.from({ length: count }, (_, i) => i);

function lowering({ name, execute }: Executor): Executor {
  const inner = new WeakMap();
  return executor(name, {
    async Load(command) {
      const { kernel: source } = legalise(command.source, {
        abilities: { f16: false, matrices: [], limits: portableLimits },
        debug: false,
      });
      const loaded = await execute({ ...command, source });
      const handle = { kind: 'pipeline', source: command.source, bindings: bindingsOf(command.source) } as const;
      return E.map((pipeline) => (inner.set(handle, pipeline), handle))(loaded);
    },
    Dispatch(command) {
      const padded = (bytes) => Uint8Array.from({ length: Math.ceil(bytes.length / 16) * 16 }, (_, i) => bytes[i] ?? 0);
      // The lowered kernel sees whole words, so the padding after an odd number of halves is its own.
      const bindings = command.bindings
        .flatMap((each) => each.ranges ?? each)
        .map((each) => (each.bytes ? { ...each, bytes: padded(each.bytes) } : { ...each, padding: 0 }));
      return execute({ ...command, pipeline: inner.get(command.pipeline), bindings });
    },
    otherwise: execute,
  });
}

const targets = backends.flatMap(({ name: backend, executor: open }) => [
  { title: backend, backend, open },
  ...(backend === 'cpu' ? [{ title: 'cpu, lowered', backend, open: () => lowering(open()) }] : []),
  ...(backend === 'webgpu' && !onDeno ? [{ title: 'webgpu, no optional features', backend, open: plainDawn }] : []),
]);

/** Typed arrays become plain ones, at any depth. */
export const plain = (value) =>
  Array.isArray(value) || ArrayBuffer.isView(value)
    ? Array.from(value, plain)
    : typeof value === 'object'
      ? Object.fromEntries(Object.entries(value).map(([key, each]) => [key, plain(each)]))
      : value;

function toolsFor(backend: string, open: () => Executor) {
  let context;
  afterAll(async () => (await context)?.close());
  const withDevice = async (program) => (await (context ??= openContext(open()))).runPromise(program);

  /** Dispatches with host values, and gives the writable buffers. A number for a run-time-sized array is that many zeros. */
  const compute = (source, values, grid = { workgroups: 1 }) =>
    withDevice(function* (device) {
      const [args, results] = [{}, {}];
      const slots = bindingsOf(source);
      for (const { name, type, space, count } of slots) {
        const buffers = [];
        for (const value of space === 'uniform' ? [] : count === undefined ? [values[name]] : values[name])
          buffers.push(
            yield* typeof value === 'number' && isRuntimeSized(type)
              ? device.zeros(type, value)
              : device.buffer(type, value),
          );
        args[name] = space === 'uniform' ? values[name] : count === undefined ? buffers[0] : buffers;
      }
      yield* device.dispatch(source, args, grid);
      for (const { name, count } of slots.filter(({ access }) => access !== 'read')) {
        const contents = [];
        for (const buffer of [args[name]].flat()) contents.push(plain(yield* buffer.read()));
        results[name] = count === undefined ? contents[0] : contents;
      }
      return results;
    });

  /** The values of expressions over operands that are known only at run time. */
  async function evaluate(operand, values, result, build) {
    let count = 0;
    const bindings = { operands: input(array(operand)), out: output(array(result)) };
    const source = kernel({ workgroup: [1], bindings }, function* ({ operands, out }) {
      for (const value of build(values.map((_, i) => operands.at(i)))) yield* out.at(count++).store(value);
    });
    return (await compute(source, { operands: values, out: count })).out;
  }

  /** What each invocation of one workgroup leaves in an element of its own. */
  async function perInvocation(count, type, body) {
    const source = kernel({ workgroup: [count], bindings: { out: output(array(type)) } }, ({ out }) =>
      body(localIndex, out.at(localIndex)),
    );
    return (await compute(source, { out: count })).out;
  }

  return { backend, withDevice, compute, evaluate, perInvocation };
}

export function onEveryBackend(tests: (tools: ReturnType<typeof toolsFor>) => void) {
  for (const { title, backend, open } of targets) describe(title, () => tests(toolsFor(backend, open)));
}
