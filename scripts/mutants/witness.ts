/**
 * Decides, without the laws, whether a mutant changes behaviour. It runs the mutant and the original on the evaluator,
 * at shapes and tilings that are drawn another way, and looks for any finding or any changed bit.
 */
import { cpu } from '../../interpreters/cpu/index.js';
import { settingsOf } from '../../interpreters/cpu/settings.js';
import { type Bytes, drawInputs } from '../../laws/cases/inputs.js';
import { bytesOf, settleShape, workOf } from '../../laws/cases/shapes.js';
import { sameBytes } from '../../laws/compare/leaves.js';
import { canonicalOf } from '../../laws/judge/outputs.js';
import { below, randomFrom } from '../../laws/random.js';
import { execute } from '../../laws/run/execute.js';
import type { Family } from '../../src/family/family.js';
import { sourcesOf } from '../../src/family/rehearse.js';
import { countTilings, isChoices, type Point, showPoint, tilingAt } from '../../src/family/space.js';
import { withDevice } from '../../src/gpu/gpu.js';
import { run } from '../../src/gpu/run.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { type Mutant, mutated, sitesIn } from './mutate.js';

interface Setting {
  readonly shape: Point;
  readonly tiling: Point;
  readonly subgroupSize: number;
  readonly seed: number;
}

export interface Witness extends Setting {
  readonly kernels: readonly Kernel[];
  readonly outputs: Bytes;
}

const mostWork = 1e6;

/** The outputs, or undefined after a finding or any other failure. */
async function outputsOf(family: Family, { shape, tiling, subgroupSize, seed }: Setting): Promise<Bytes | undefined> {
  const inputs = drawInputs(family.buffers(shape), { seed, repetitive: seed % 2 === 0 });
  const outcome = await run(cpu({ subgroupSize, seed }))(
    withDevice((device) => execute(device, family, shape, tiling, inputs)),
  )();
  return outcome._tag === 'Left' ? undefined : canonicalOf(family, shape, outcome.right);
}

/** Runs of the original. Sizes are even on a logarithmic scale, and all multiples of 1, 2, 4 or 32. */
export async function witnessesOf(family: Family, count: number): Promise<Witness[]> {
  const random = randomFrom(1);
  const pick = <A>(list: readonly A[]): A | undefined => list[below(random, list.length)];
  const witnesses: Witness[] = [];
  for (let seed = 0; witnesses.length < count && seed < 200 * count; seed++) {
    const [unit = 1, subgroupSize = 32] = [pick([1, 1, 2, 4, 4, 32]), pick([4, 8, 16, 32, 64, 128])];
    const size = (): number => unit * Math.floor(2 ** (14 * random()) / unit - 0.25);
    const drawn = Object.entries(family.shape).map(([name, axis]) => [name, isChoices(axis) ? pick(axis) : size()]);
    const shape = settleShape({ family, pinned: {} }, Object.fromEntries(drawn) as Point);
    if (shape === undefined || Math.max(workOf(family, shape), bytesOf(family, shape)) > mostWork) continue;
    const { abilities } = settingsOf({ subgroupSize });
    const listed = random() < 0.4 ? pick(family.shortlist?.(shape, abilities) ?? []) : undefined;
    const tiling = listed ?? tilingAt(family.tiling, below(random, countTilings(family.tiling)));
    if (family.impossible?.(shape, tiling, abilities) !== undefined) continue;
    const setting = { shape, tiling, subgroupSize, seed };
    const outputs = await outputsOf(family, setting);
    if (outputs !== undefined)
      witnesses.push({ ...setting, outputs, kernels: (await sourcesOf(family, shape, tiling, abilities)) as Kernel[] });
  }
  return witnesses;
}

/** Where the mutant behaves otherwise than the original, if it does anywhere among the witnesses. */
export async function differenceOf(
  family: Family,
  mutant: Mutant,
  witnesses: readonly Witness[],
): Promise<string | undefined> {
  const changed = mutated(family, mutant);
  for (const witness of witnesses) {
    if (!witness.kernels.some((kernel) => sitesIn(kernel, mutant.mutation).has(mutant.site))) continue;
    const outputs = await outputsOf(changed, witness);
    const isSame =
      outputs !== undefined &&
      Object.entries(outputs).every(([name, bytes]) => sameBytes(bytes, witness.outputs[name] as Uint8Array));
    if (!isSame)
      return `${outputs === undefined ? 'a finding' : 'other outputs'} at ${showPoint(witness.shape)} ${showPoint(witness.tiling)}, subgroups of ${witness.subgroupSize}`;
  }
  return undefined;
}
