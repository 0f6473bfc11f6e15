/** Decodes a whole matrix to f16, for a product so wide that decoding each tile again would cost more. */
import { type BlockType, decodeWeights } from '../../../formats/index.js';
import {
  array,
  type Exp,
  f32,
  globalId,
  input,
  kernel,
  make,
  memoised,
  output,
  u32,
  vec,
  when,
} from '../../../index.js';
import { times } from '../../common/packet.js';

/** An invocation writes this many halves, which are 16 bytes. */
export const DECODED_RUN = 8;

export const decodingKernel = memoised((weights: BlockType) => {
  const bindings = { w: input(array(u32)), halves: output(array(vec(4, u32))) };
  return kernel({ name: 'decode_weights', workgroup: [128], bindings }, ({ w, halves }) => {
    const { values } = decodeWeights(w, weights, make(u32, 0), globalId.x.mul(DECODED_RUN), DECODED_RUN);
    const words = times(4, (i) =>
      make(vec(2, f32), ...(values.slice(2 * i, 2 * i + 2) as Exp<'f32'>[])).pack2x16float(),
    );
    return when(globalId.x.lt(halves.length), halves.at(globalId.x).store(make(vec(4, u32), ...words)));
  });
});
