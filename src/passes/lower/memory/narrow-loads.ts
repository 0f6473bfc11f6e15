/** Byte and 16-bit loads become a load of the word and a shift. */
import type { Kernel } from '../../../ir/kernel.js';
import type { Load, Statement } from '../../../ir/statement.js';
import { into, lowerEach, splitPlace, withU32 } from '../toolkit.js';

const isNarrow = (statement: Statement): statement is Load =>
  statement.kind === 'load' && (statement.view === 'u8' || statement.view === 'u16');

export const lowerNarrowLoads = (kernel: Kernel): Kernel =>
  lowerEach(kernel, isNarrow, (statement, emit) => {
    const [words, byte] = splitPlace(emit, statement.place);
    const [offsetMask, valueMask] = statement.view === 'u8' ? [3, 0xff] : [2, 0xffff];
    const word = emit.load(into(words, { index: withU32(emit, 'shr', byte, 2) }));
    const shift = withU32(emit, 'mul', withU32(emit, 'and', byte, offsetMask), 8);
    return withU32(emit, 'and', emit.apply('shr', word, shift), valueMask);
  });
