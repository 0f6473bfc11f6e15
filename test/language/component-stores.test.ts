/** Local and private arrays that are read by a run-time index and stored to in part, which NVIDIA can take for tables. */
import { array, u32 } from 'isokernel';
import { readWgsl } from 'isokernel/formats';
import { printWgsl } from 'isokernel/wgsl';
import { describe, expect, test } from 'vitest';
import { storesComponents } from '../../src/passes/lower/memory/component-stores.js';
import { deviceFor, kernelOf } from '../reader/support.js';
import { gpus } from '../support/backends.js';

/** A variable's type, the way to one scalar of the element at an index, and perhaps another way to load that. */
const shapes = [
  ['array<u32, 2>', (i) => `[${i}]`],
  ['array<vec4f, 2>', (i) => `[${i}].w`],
  ['array<vec4f, 2>', (i) => `[${i}].w`, (i) => `whole(v[${i}]).w`],
  ['array<array<f32, 3>, 5>', (i) => `[${i}][2]`],
  ['array<Pair, 2>', (i) => `[${i}].b`],
  ['Holder', (i) => `.items[${i}].y`],
  ['mat2x4f', (i) => `[${i}].z`],
  ['vec4u', (i) => `[${i}]`],
];

/** Each gives `first` and `last`: a body, and what they are when both indices are 1. Element 0 stays 0. */
const orders = {
  'a load before the store': [(load, store) => `first = ${load('i')}; ${store(5)} last = ${load('j')};`, 0, 5],
  'a store on each side of a load': [
    (load, store) => `${store(3)} first = ${load('i')}; ${store(5)} last = ${load('j')};`,
    3,
    5,
  ],
  'a store in a branch not taken': [(load, store) => `if x[8] == 1 { ${store(5)} } last = ${load('j')};`, 0, 0],
  'a store in a loop': [
    (load, store) => `for (var n = 0u; n < x[9]; n++) { first += ${load('i')}; ${store(5)} } last = ${load('j')};`,
    5,
    5,
  ],
  'a run-time value that is overwritten': [
    (load, store) =>
      `let zeros = v; ${store('scalar(x[9])')} v = zeros; first = ${load('i')}; ${store(5)} last = ${load('j')};`,
    0,
    5,
  ],
  'a component picked at run time': [
    (load, store) => `first = ${load('i')}; ${store(5).replace('.w =', '[x[9] + 1] =')} last = ${load('j')};`,
    0,
    5,
  ],
  'a run-time value after a load': [
    (load, store) => `first = ${load('i')}; ${store('scalar(x[9])')} last = ${load('j')};`,
    0,
    2,
  ],
  'a constant after a run-time value': [
    (load, store) => `${store('scalar(x[9])')} first = ${load('i')}; ${store(5)} last = ${load('j')};`,
    2,
    5,
  ],
};

function textOf([type, way, load = (i) => `v${way(i)}`], body, space = 'function') {
  const scalar = /f(32)?\b/.test(type) ? 'f32' : 'u32';
  const statements = body(
    (index) => `u32(${load(index)})`,
    (value) => `v${way(1)} = ${String(value).replace('scalar', scalar)};`,
  );
  return `struct Pair { a: u32, b: u32 }
    struct Holder { other: u32, items: array<vec2u, 3> }
    @group(0) @binding(0) var<storage> x: array<u32>;
    @group(0) @binding(1) var<storage, read_write> y: array<vec2u>;
    ${space === 'private' ? `var<private> v: ${type};` : ''}
    fn whole(element: vec4f) -> vec4f { return element; }
    @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) own: u32) {
      ${space === 'private' ? '' : `var v: ${type};`}
      ${type === 'Holder' ? 'v.other = x[9];' : ''}
      let i = x[own]; let j = x[own + 4];
      var first = 0u; var last = 0u;
      ${statements}
      y[own] = vec2u(first, last);
    }`;
}

const inputs = [0, 1, 0, 1, 0, 0, 1, 1, 0, 2];

describe.each(gpus)('on $name', (gpu) => {
  const context = deviceFor(gpu);
  const outputOf = (source) =>
    context().runPromise(function* (device) {
      const x = yield* device.buffer(array(u32), inputs);
      const y = yield* device.zeros(array('vec2<u32>'), 4);
      yield* device.dispatch(source, { x, y }, { workgroups: 1 });
      return [...(yield* y.as(array(u32)).read())];
    });

  test.each(Object.keys(orders))('%s', async (order) => {
    const [body, first, last] = orders[order];
    for (const shape of shapes)
      for (const space of ['function', 'private']) {
        const text = textOf(shape, body, space);
        for (const source of space === 'private' ? [readWgsl(text)] : [readWgsl(text), kernelOf(text)])
          expect(await outputOf(source), text).toEqual([0, 0, first, 0, 0, last, first, last]);
      }
  });
});

test('only a component of a vector inside an indexed variable is widened', () => {
  const widened = (body) =>
    shapes.filter((shape) => storesComponents(kernelOf(textOf(shape, body)))).map(([type]) => type);
  for (const [body] of Object.values(orders))
    expect(widened(body)).toEqual(['array<vec4f, 2>', 'array<vec4f, 2>', 'Holder', 'mat2x4f']);
  expect(widened((load, store) => `first = ${load(1)}; ${store(5)} last = ${load(1)};`)).toEqual([]);
});

test('the printed text stores the whole vector', () => {
  const text = printWgsl(kernelOf(textOf(shapes[1], orders['a load before the store'][0]))).right;
  expect(text).toMatch(/v\[1u?\] = vec4f\(/);
  expect(text).not.toMatch(/\.w = /);
});
