/** How a shader and a case reach the files that they name. Nothing else here but the target itself needs Node. */
import type { TensorFile } from '../../src/formats/tensor.js';
import type { IncludeResolver } from '../../src/wgsl/syntax/preprocess.js';
import { InputError } from '../target.js';

/** Paths and folders are as the case file wrote them. */
export interface Files {
  readonly include: (folders: readonly string[]) => IncludeResolver;
  readonly has: (path: string) => boolean;
  readonly tensors: (path: string) => Promise<TensorFile>;
  readonly bytes: (path: string) => Promise<Uint8Array>;
  readonly module: (path: string) => Promise<Readonly<Record<string, unknown>>>;
}

const absent = (path: string): Promise<never> =>
  Promise.reject(new InputError(`Cannot read ${path}: there are no files here.`));

export const noFiles: Files = {
  include: () => () => undefined,
  has: () => false,
  tensors: absent,
  bytes: absent,
  module: absent,
};
