import { array, type Context, openContext } from 'isokernel';
import { readWgsl, type ReadWgslOptions } from 'isokernel/formats';
import { afterAll, beforeAll } from 'vitest';
import type { Backend } from '../support/backends.js';

/** One device for a whole suite. */
export function deviceFor({ executor }: Backend) {
  let context: Context;
  beforeAll(async () => void (context = await openContext(executor())));
  afterAll(() => context.close());
  return () => context;
}

/** A shader whose `put` appends to its output, and whose `one` is a 1 that no compiler can fold. */
export const shaderOf = (declarations: string, body: string) => `${declarations}
@group(0) @binding(0) var<storage, read_write> out: array<i32>;
var<private> used = 0;
fn put(value: i32) { out[used] = value; used++; }
@compute @workgroup_size(1) fn main(@builtin(num_workgroups) groups: vec3u) {
  let one = i32(groups.x);
  ${body}
}`;

export const outputOf = (context: Context, text: string, length: number, options?: ReadWgslOptions) =>
  context.runPromise(function* (device) {
    const out = yield* device.zeros(array('i32'), length);
    yield* device.dispatch(readWgsl(text, options), { out }, { workgroups: 1 });
    return [...(yield* out.read())];
  });

export function faultOf(text: string, options?: ReadWgslOptions) {
  const { reading } = readWgsl(text, options);
  return reading._tag === 'Left' ? reading.left[0] : undefined;
}

export function kernelOf(text: string, options?: ReadWgslOptions) {
  const { reading } = readWgsl(text, options);
  if (reading._tag === 'Left') throw new Error(JSON.stringify(reading.left));
  return reading.right;
}
