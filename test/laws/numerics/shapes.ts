/** Shapes of family, so that a numerical example is one line: its kernel's formula and its specification's. */
import { array, f32, family, fold, globalId, inout, input, kernel, make, output, u32, uniform, when } from 'isokernel';

export const floats = array(f32);
export const real = (value) => make(f32, value);
export const total = (count, term) => fold(count, real(0), (sum, i) => sum.add(term(i)));

/** Applies `compute` to the elements of as many arrays as it has parameters. */
export function map(compute, specify, { ranges = [], out = f32, ulps = undefined } = {}) {
  const names = ['a', 'b', 'c', 'd'].slice(0, compute.length);
  const bindings = { ...Object.fromEntries(names.map((name) => [name, input(floats)])), y: output(array(out)) };
  const source = kernel({ workgroup: [64], bindings }, (bound) =>
    when(
      globalId.x.lt(bound.y.length),
      bound.y.at(globalId.x).store(compute(...names.map((name) => bound[name].at(globalId.x)))),
    ),
  );
  return family({
    name: 'map',
    shape: { n: {} },
    buffers: ({ n }) => ({
      ...Object.fromEntries(names.map((name, i) => [name, { input: floats, length: n, range: ranges[i] }])),
      y: { output: array(out), length: n, ulps },
    }),
    program: (device, buffers, { n }) => device.dispatch(source, buffers, { invocations: n }),
    specification:
      specify && ((math, inputs) => ({ y: (i) => specify(math, ...names.map((name) => inputs[name][i])) })),
  });
}

/** A family with no specification, whose tilings compute one value of `x` in different ways. */
export const rivals = (...ways) =>
  family({
    name: 'rivals',
    shape: { n: { min: 1, max: 64 } },
    tiling: { way: ways.map((_, index) => index) },
    buffers: ({ n }) => ({ x: { input: floats, length: n }, y: { output: floats, length: 1 } }),
    program: (device, buffers, _, { way }) =>
      device.dispatch(
        kernel({ workgroup: [1], bindings: { x: input(floats), y: output(floats) } }, function* ({ x, y }) {
          yield* y.at(0).store(yield* ways[way](x, x.length));
        }),
        buffers,
        { workgroups: 1 },
      ),
  });

/** One invocation turns `x` into one value, or with `whole` into `n` of them. */
export function row(body, specify, { whole = false, range = undefined, out = f32, max = 4096 } = {}) {
  const bindings = { x: input(floats), n: uniform(u32), y: inout(array(out)) };
  const source = kernel({ workgroup: [1], bindings }, function* ({ x, n, y }) {
    const result = yield* body(x, n, y);
    if (!whole) yield* y.at(0).store(result);
  });
  return family({
    name: 'row',
    shape: { n: { min: 1, max } },
    buffers: ({ n }) => ({ x: { input: floats, length: n, range }, y: { output: array(out), length: whole ? n : 1 } }),
    program: (device, buffers, { n }) => device.dispatch(source, { ...buffers, n }, { workgroups: 1 }),
    specification: (math, { x }, { n }) => ({ y: whole ? specify(math, x, n) : [specify(math, x, n)] }),
  });
}
