/** For a device without WGSL's `packed_4x8_integer_dot_product`: its functions become shifts and masks. */
import type { Kernel } from '../../../ir/kernel.js';
import type { Id } from '../../../ir/statement.js';
import type { Emitter } from '../../emitter.js';
import { packsBytes } from '../../../ir/analysis/needs.js';
import { lowerEach, vectorOf } from '../toolkit.js';

type Integer = 'i32' | 'u32';

const splat = (emit: Emitter, scalar: Integer, value: number): Id =>
  emit.construct(`vec4<${scalar}>`, [emit.constant(scalar, value)]);

/** Each byte goes to the top and back down, which extends its sign if it has one. */
function unpack(emit: Emitter, scalar: Integer, word: Id): Id {
  const raised = emit.apply('shl', emit.construct('vec4<u32>', [word]), vectorOf(emit, 24, 16, 8, 0));
  return emit.apply('shr', emit.bitcast(`vec4<${scalar}>`, raised), splat(emit, 'u32', 24));
}

function pack(emit: Emitter, values: Id): Id {
  const bytes = emit.apply('and', emit.bitcast('vec4<u32>', values), splat(emit, 'u32', 0xff));
  return emit.apply('dot', bytes, vectorOf(emit, 1, 2 ** 8, 2 ** 16, 2 ** 24));
}

export const lowerPackedBytes = (kernel: Kernel): Kernel =>
  lowerEach(kernel, packsBytes, ({ op, args }, emit) => {
    const [scalar, first] = [op.includes('I8') ? 'i32' : 'u32', args[0] as Id] as const;
    if (op.startsWith('dot')) return emit.apply('dot', ...args.map((word) => unpack(emit, scalar, word)));
    if (op.startsWith('unpack')) return unpack(emit, scalar, first);
    if (!op.endsWith('Clamp')) return pack(emit, first);
    const least = scalar === 'i32' ? -128 : 0;
    return pack(emit, emit.apply('clamp', first, splat(emit, scalar, least), splat(emit, scalar, least + 255)));
  });
