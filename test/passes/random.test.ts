/** Random kernels through the passes, JSON, ptxas and every GPU. scripts/fuzz.ts runs the same laws for longer. */
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { atomicArity, builtinTypes } from '../../src/ir/operations/effects.js';
import { subgroupSignatures } from '../../src/ir/operations/subgroup-operators.js';
import { signatures } from '../../src/ir/operations/operators.js';
import type { Statement } from '../../src/ir/statement.js';
import { kinds } from '../../src/ir/analysis/kinds.js';
import { walkKernel } from '../../src/ir/traversal/walk.js';
import { placeAt } from '../../src/passes/emitter.js';
import { rewrite } from '../../src/passes/rewrite.js';
import { build, out } from '../ir/build.js';
import { assembleAll, hasPtxas, printAll, testedTargets } from '../ptx/ptxas.js';
import { backends, gpus, onNvidia } from '../support/backends.js';
import { compare, expected, keepsResult, openDevice } from '../support/kernels/compare.js';
import { genomes, grow, kernels, type Case } from '../support/kernels/index.js';
import { plainDawn } from '../webgpu/support.js';

const uses = (kernel: Case['kernel'], test: (statement: Statement) => boolean) => {
  let found = false;
  walkKernel(kernel, (statement) => (found ||= test(statement)));
  return found;
};

describe('the generator', () => {
  test('reaches every statement, operator and builtin', () => {
    const prefixed = (kind: string, names: string[]) => names.map((name) => `${kind} ${name}`);
    const missing = new Set([
      ...Object.keys(kinds),
      ...prefixed('apply', Object.keys(signatures)),
      ...prefixed('atomic', Object.keys(atomicArity)),
      ...prefixed('subgroup', Object.keys(subgroupSignatures)),
      ...prefixed('builtin', Object.keys(builtinTypes)),
      ...prefixed('barrier', ['workgroup', 'storage', 'texture', 'subgroup']),
      ...prefixed('load', ['u8', 'u16', 'wide']),
      'store wide',
      'for carried',
      'if carried',
    ]);
    for (const kernel of fc.sample(kernels, 600))
      walkKernel(kernel, ({ kind, op, name, scope, view, carried, results }) => {
        if (carried ?? results) missing.delete(`${kind} carried`);
        missing.delete(kind);
        missing.delete(`${kind} ${op ?? name ?? scope ?? view}`);
      });
    expect([...missing]).toEqual([]);
  });

  test('catches a wrong pass, and shrinks the kernel that shows it', () => {
    const swapped = (kernel: Case['kernel']) =>
      rewrite(kernel, (each, emit) =>
        each.kind === 'apply' && each.op === 'xor' ? emit.apply('or', ...each.args) : undefined,
      );
    const { counterexample } = fc.check(
      fc.property(genomes, (genome) => {
        const each = grow(genome);
        if (!uses(each.kernel, ({ op }) => op === 'xor')) return;
        const { outputs } = expected({ ...each, kernel: swapped(each.kernel) });
        compare(
          each.kernel,
          expected(each),
          outputs.map(({ bytes }) => bytes),
        );
      }),
    );
    const size = (genes): number => genes.reduce((sum, { inside }) => sum + 1 + size(inside), 0);
    expect(size(counterexample![0].genes)).toBeLessThan(5);
  });
});

test('each pass and a trip through JSON keep the result, and ranges hold', () => {
  fc.assert(
    fc.property(genomes, (genome) => keepsResult(grow(genome))),
    { numRuns: onNvidia ? 200 : 50 },
  );
});

test.skipIf(!hasPtxas)('ptxas assembles them', () => {
  const texts = fc.sample(kernels, 20).map(printAll);
  expect(texts.filter(({ length }) => length >= testedTargets.length)).toHaveLength(20);
  assembleAll(texts.flat());
});

// A software GPU takes a third of a second to compile most kernels, and many seconds for some that load tiles.
test.each([
  ...gpus.map((gpu) => ({ ...gpu, numRuns: onNvidia ? 100 : 25, offset: 100 })),
  { name: 'webgpu with no optional features', executor: plainDawn, numRuns: onNvidia ? 30 : 10, offset: 30 },
])('$name agrees with the evaluator', async ({ executor, numRuns, offset }) => {
  const gpu = await openDevice(executor());
  let decided = 0;
  try {
    const law = fc.asyncProperty(genomes, async (genome) => {
      const each = grow(genome);
      fc.pre(await gpu.suits(each));
      if (await gpu.agrees(each)) decided++;
    });
    await fc.assert(law, { numRuns, seed: fc.readConfigureGlobal().seed! + offset });
  } finally {
    await gpu.close();
  }
  expect(decided).toBeGreaterThan(0.8 * numRuns);
});

// ptxas counts the passes of a loop with constant bounds as if its counter could not wrap.
test.each(backends)('a counter wraps on $name', async ({ executor }) => {
  const kernel = build(
    (emit) => {
      for (const [slot, [type, from]] of (
        [
          ['i32', 2 ** 31 - 4],
          ['u32', 2 ** 32 - 4],
        ] as const
      ).entries()) {
        const passes = emit.variable('u32');
        const count = () => {
          emit.store(passes, emit.apply('add', emit.load(passes), emit.u32(1)));
          emit.if(emit.apply('eq', emit.load(passes), emit.u32(5)), () => emit.effect({ kind: 'break' }));
        };
        emit.for(emit.constant(type, from), emit.constant(type, from + 1), count, emit.constant(type, 4));
        emit.store(placeAt(out, emit.u32(slot)), emit.load(passes));
      }
    },
    { workgroup: [1, 1, 1] },
  );
  const bindings = [{ bytes: new Uint8Array(8) }, { bytes: new Uint8Array(8) }];
  const device = await openDevice(executor());
  const [bytes] = await device
    .run({ kernel, workgroups: [1, 1, 1], bindings, usesSubgroups: false })
    .finally(device.close);
  expect([...new Uint32Array(bytes!.slice().buffer)]).toEqual([5, 5]);
});
