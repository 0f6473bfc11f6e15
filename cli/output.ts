/** `run --output`: which buffer is saved, and its .npy. What would stop the saving is found before the run. */
import { eachLeaf } from '../laws/compare/leaves.js';
import { encodeNpy } from '../src/formats/npy.js';
import { isStruct, leafOf, partType, showType } from '../src/types/inspect.js';
import { runtimeLength } from '../src/types/layout.js';
import { readScalar, viewOf } from '../src/types/pack.js';
import type { Scalar, Type } from '../src/types/type.js';
import { destinationFor } from './files.js';
import { dimensionsOf } from '../laws/case-file/lazy.js';
import type { Options } from './options.js';
import { InputError } from '../laws/target.js';
import type { OnReady, Output } from './target.js';

/** The one scalar of nested arrays, matrices and vectors. A struct has none. */
const scalarIn = (type: Type | undefined): Scalar | undefined =>
  type === undefined || isStruct(type) ? undefined : (leafOf(type) ?? scalarIn(partType(type)));

function npyOf({ type, bytes, shape }: Output): Uint8Array {
  const [length, scalar, view] = [runtimeLength(type, bytes.length), scalarIn(type), viewOf(bytes)];
  const dimensions = dimensionsOf(type, length);
  const Values = scalar === 'u32' ? Uint32Array : scalar === 'i32' ? Int32Array : Float32Array;
  const values = new Values(dimensions.reduce((product, size) => product * size, 1));
  let next = 0;
  eachLeaf(type, length, (offset, leaf) => (values[next++] = Number(readScalar(view, offset, leaf))));
  return encodeNpy(values, shape === undefined ? dimensions : [...shape, ...dimensions.slice(1)]);
}

export interface Saver {
  readonly assertReady: OnReady;
  /** Gives the name of the buffer that it saved. */
  readonly save: (outputs: Readonly<Record<string, Output>>) => Promise<string>;
}

export function saverFor({ output: path, buffer, json }: Options): Saver | undefined {
  if (path === undefined) {
    if (buffer !== undefined) throw new InputError('--buffer needs --output.');
    return undefined;
  }
  const destination = destinationFor('--output', path, json === true);
  function chosen<A>(outputs: Readonly<Record<string, A>>): [string, A] {
    const names = Object.keys(outputs);
    if (names.length === 0) throw new InputError('--output has nothing to save: no buffer is writable.');
    const [entry, other] = Object.entries(outputs).filter(([name]) => name === (buffer ?? name));
    if (entry !== undefined && other === undefined) return entry;
    throw new InputError(`--buffer must name the output to save: one of ${names.join(', ')}.`);
  }
  return {
    assertReady(outputs) {
      destination.assertNoInput();
      const [name, type] = chosen(outputs);
      if ((scalarIn(type) ?? 'u64') === 'u64')
        throw new InputError(`${name} is ${showType(type)}, which --output cannot write as .npy. --json prints it.`);
    },
    async save(outputs) {
      const [name, output] = chosen(outputs);
      await destination.write(npyOf(output));
      return name;
    },
  };
}
