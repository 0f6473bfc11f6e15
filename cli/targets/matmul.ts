/** matmul on the user's files: Y = X Wᵀ, with W (m by k) from --weights and X (n by k) from --input. */
import type { Family } from '../../src/family/family.js';
import type { Point } from '../../src/family/space.js';
import { isBlockType } from '../../src/formats/blocks.js';
import { someOf } from '../../src/formats/error.js';
import { showTensor, type Tensor } from '../../src/formats/tensor.js';
import { mapResult } from '../../src/free/free.js';
import { bytesOf } from '../../src/gpu/device/buffer.js';
import { readingsOf } from '../../laws/case-file/tensors.js';
import { statusAt, tensorsIn } from '../../laws/disk/inputs.js';
import { InputError, orThrow } from '../../laws/target.js';
import type { Output, Results, Target, TargetOptions } from '../target.js';
import { familyTarget } from './family.js';

interface Matrix {
  readonly tensor: Tensor;
  readonly rows: number;
  readonly columns: number;
  /** For messages. */
  readonly title: string;
}

/** A vector counts as one row. `FILE#NAME` picks a tensor, unless a file has that whole name. */
async function openMatrix(written: string, remedy: string, picked?: string): Promise<Matrix> {
  const readings = picked === undefined ? readingsOf(written).toReversed() : [];
  const { path = written, name = picked } = readings.find(({ path }) => statusAt(path) !== undefined) ?? {};
  const file = await tensorsIn(path);
  if (name === undefined && file.tensors.length > 1) {
    const held = `${path} holds ${file.tensors.length} tensors: ${someOf(file.tensors.map(showTensor))}.`;
    throw new InputError(`${held} ${remedy}`);
  }
  const tensor = orThrow(file.tensor(name));
  const title = `${showTensor(tensor)} of ${path}`;
  const [columns, rows = 1, ...outer] = tensor.shape.toReversed();
  if (columns === undefined || outer.some((size) => size !== 1)) throw new InputError(`${title} is not a matrix.`);
  return { tensor, rows, columns, title };
}

const floatsOf = async ({ tensor }: Matrix): Promise<Uint8Array> => bytesOf(orThrow(await tensor.values()()));

/** Large weights get fewer rows of generated input, so that a run takes about as long as a typical one. */
const sizedFor = (family: Family, { rows, columns }: Matrix): Family => ({
  ...family,
  typical(abilities) {
    const typical = family.typical?.(abilities) ?? {};
    const [m = 1, k = 1, n = 1] = ['m', 'k', 'n'].map((name) => Number(typical[name]));
    const affordable = 2 ** Math.floor(Math.log2((m * k * n) / (rows * columns)));
    return { ...typical, n: Math.min(n, Math.max(4, affordable)) };
  },
});

export async function matmulTarget(family: Family, options: TargetOptions): Promise<Target> {
  if (options.weights === undefined && options.tensor !== undefined) throw new InputError('--tensor needs --weights.');
  const w =
    options.weights === undefined
      ? undefined
      : await openMatrix(options.weights, 'Pick one with --tensor.', options.tensor);
  const x =
    options.input === undefined ? undefined : await openMatrix(options.input, 'Pick one with --input FILE#NAME.');
  if (w === undefined && x === undefined) return familyTarget(family, options);
  if (w !== undefined && x !== undefined && w.columns !== x.columns) {
    throw new InputError(
      `The input's rows must be as long as the weights', ${w.columns}, but ${x.title} has ${x.columns}. The weights are ${w.title}.`,
    );
  }

  // Blocks go to the device as they are. Doubles and integers become f32.
  const stored = w !== undefined && isBlockType(w.tensor.type) ? w.tensor.type : undefined;
  const shape: Point = {
    batches: 1,
    ...(w && { m: w.rows, k: w.columns, weights: stored ?? 'F32', wTransposed: false }),
    ...(x && { n: x.rows, k: x.columns, xPadding: 0, yPadding: 0, xTransposed: false, input: 'f32' }),
  };
  const clash = Object.keys(shape).find((name) => (options.shape[name] ?? shape[name]) !== shape[name]);
  if (clash !== undefined)
    throw new InputError(`--shape sets ${clash} to ${options.shape[clash]}, and the files to ${shape[clash]}.`);
  const inputs = {
    ...(w && { w: stored === undefined ? await floatsOf(w) : orThrow(await w.tensor.bytes()()) }),
    ...(x && { x: await floatsOf(x) }),
  };
  const target = familyTarget(w === undefined ? family : sizedFor(family, w), options, { at: { shape, inputs } });
  if (w === undefined || x === undefined) return target;
  // An empty Y has no rows to count.
  const shaped = ({ outputs: { y }, gradients }: Results): Results => ({
    outputs: { y: { ...(y as Output), shape: [x.rows, w.rows] } },
    gradients,
  });
  return { ...target, run: (...given) => mapResult(target.run(...given), shaped) };
}
