/** For loops that load a pass ahead, into values that they carry. */
import { define, type Exp, make, type Shader, unroll } from '../../index.js';

/**
 * The first pass's loads, once they have arrived. NVIDIA's compilers count all of a loop's loads on one scoreboard: if the
 * first pass had to wait for these, every pass would wait for those that it has just started. `holds` is true wherever the loop runs.
 */
export const arrived = (loads: readonly (readonly Exp[])[], holds: Exp<'bool'>): Shader<Exp[][]> =>
  unroll([loads.length, loads[0]?.length ?? 0], (i, j) => {
    const load = loads[i]?.[j] as Exp<'u32'>;
    return define(holds.select(load, make(load.type)) as Exp);
  });
