/** The checker against Dawn's own compiler: the same verdict on uniformity and exits, and room under its limits. */
import { either as E } from 'fp-ts';
import fc from 'fast-check';
import { checkKernel, kernelCodec } from 'isokernel';
import { printPtx } from 'isokernel/ptx';
import { printWgsl } from 'isokernel/wgsl';
import { afterAll, expect, test } from 'vitest';
import { webgpuDriver } from '../../interpreters/webgpu/driver.js';
import { readWgsl } from '../../src/wgsl/read.js';
import { placeAt } from '../../src/passes/emitter.js';
import { kernels } from '../support/kernels/index.js';
import { dawnAdapter } from '../webgpu/support.js';
import { build, data, out } from './build.js';

const adapter = await dawnAdapter();
const device = await adapter.requestDevice({
  requiredFeatures: [...adapter.features].filter((name) => /^(shader-f16|subgroups)$/.test(name)),
});
const { abilities } = (await webgpuDriver(device)).info;
afterAll(() => device.destroy());

async function dawnError(code: string) {
  device.pushErrorScope('validation');
  device.createShaderModule({ code: `diagnostic(off, chromium.unreachable_code);${code}` });
  return (await device.popErrorScope())?.message;
}

const weighted = (...choices: [number, fc.Arbitrary<string>][]) =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const template = (parts: TemplateStringsArray, ...holes: fc.Arbitrary<string>[]) =>
  fc.tuple(...holes).map((texts) => String.raw({ raw: parts }, ...texts));

const variable = fc.constantFrom('a', 'b', 'c', 'v.x', 'v[a]');
const operand = weighted(
  [10, variable],
  [4, fc.constantFrom('p', 'given[b]', 'given[0]')],
  [3, fc.constantFrom('q', 'q', 'changing[0]')],
);
const condition = template`${operand} > 1u`;

function statements(depth: number, jumps: string[], calls: string[]): fc.Arbitrary<string> {
  const inner = (allowed = jumps) => (depth === 0 ? fc.constant('') : statements(depth - 1, allowed, calls));
  const inLoop = inner([...new Set([...jumps, 'break;', 'continue;'])]);
  const jump = fc.constantFrom('', ...jumps, ...jumps);
  const statement = weighted(
    [8, template`${variable} = ${operand};`],
    [3, fc.constantFrom('workgroupBarrier();', 'workgroupBarrier();', 'c = workgroupUniformLoad(&tile[a]);', ...calls)],
    [2, template`if (${condition}) { workgroupBarrier(); }`],
    [3, template`if (${condition}) { ${inner()} ${jump} }`],
    [1, template`if (${condition}) { ${inner()} ${jump} } else { ${inner()} ${jump} }`],
    [1, template`switch (${operand}) { case 1u: { ${inner([...jumps, 'break;'])} } default: { ${inner()} ${jump} } }`],
    [1, template`loop { ${inLoop} if (${condition}) { break; } ${inLoop} ${fc.constantFrom('', '', 'break;')} }`],
    [1, template`loop { ${inLoop} continuing { ${variable} = ${operand}; break if ${condition}; } }`],
    [1, template`for (var i = 0u; i < ${operand}; i++) { ${inLoop} }`],
  );
  return fc.array(statement, { maxLength: depth + 1 }).map((list) => list.join(' '));
}

const locals = 'var a = 0u; var b = 0u; var c = 0u; var v = vec2u();';
const shaders = template`
  @group(0) @binding(0) var<storage> given: array<u32>;
  @group(0) @binding(1) var<storage, read_write> changing: array<u32>;
  var<workgroup> tile: array<u32, 4>;
  fn f(p: u32, q: u32) -> u32 { ${fc.constant(locals)} ${statements(1, ['return b;'], [])} return ${operand}; }
  @compute @workgroup_size(8) fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) q: u32) {
    let p = id.x; _ = f(0u, 0u); ${fc.constant(locals)}
    ${statements(3, ['return;'], ['a = f(b, c);', 'b = f(p, q);'])}
  }`;

test('the checker refuses a barrier exactly when Dawn does', async () => {
  const verdicts = { accepted: 0, refused: 0 };
  await fc.assert(
    fc.asyncProperty(fc.noBias(shaders), async (code) => {
      const [{ reading }, error] = [readWgsl(code), await dawnError(code)];
      const kinds = E.isLeft(reading) ? [...new Set(reading.left.map(({ kind }) => kind))] : [];
      expect(kinds, error).toEqual(error === undefined ? [] : [/does not exit/.test(error) ? 'invalid' : 'divergence']);
      verdicts[error === undefined ? 'accepted' : 'refused']++;
      // What is printed has been through the passes, which must keep it provable.
      if (E.isRight(reading)) expect(await dawnError(E.toUnion(printWgsl(reading.right)) as string)).toBeUndefined();
    }),
    { numRuns: Number(process.env['ISOKERNEL_RUNS'] ?? 400) },
  );
  expect(Math.min(verdicts.accepted, verdicts.refused)).toBeGreaterThan(60);
});

const word = (e, depth: number) => e.load(placeAt(data, e.u32(depth)));
const isSet = (e, depth: number) => e.apply('ne', word(e, depth), e.u32(0));

test.each<[string, number, (e, depth: number, inside: () => void) => void]>([
  ['branches', 55, (e, depth, inside) => e.if(isSet(e, depth), inside)],
  ['counted loops', 55, (e, depth, inside) => e.for(e.u32(0), word(e, depth), inside)],
  [
    'continuing blocks',
    37,
    (e, depth, inside) => e.effect({ kind: 'loop', body: [], continuing: e.block(inside), breakIf: isSet(e, depth) }),
  ],
  [
    'switches',
    36,
    (e, depth, inside) => e.effect({ kind: 'switch', selector: word(e, depth), cases: [], otherwise: e.block(inside) }),
  ],
])('Dawn compiles the deepest nest of %s that the checker accepts', async (_, deepest, wrap) => {
  const nest = (e, depth: number) =>
    depth === 0 ? e.store(placeAt(out, e.u32(0)), e.u32(1)) : wrap(e, depth, () => nest(e, depth - 1));
  expect(checkKernel(build((e) => nest(e, deepest + 1)))[0]?.message).toMatch(/too deep/);
  const text = printWgsl(build((e) => nest(e, deepest)));
  expect(E.isRight(text) ? await dawnError(text.right) : text.left.message).toBeUndefined();
});

const fieldsOf = (item) =>
  typeof item === 'object' ? Object.keys(item).flatMap((key) => [[item, key], ...fieldsOf(item[key])]) : [];

test('damaged kernel JSON is refused, or else Dawn compiles it, and nothing throws', async () => {
  const verdicts = { accepted: 0, refused: 0 };
  const damages = fc.noBias(fc.noShrink(fc.array(fc.tuple(fc.nat(), fc.nat()), { minLength: 12, maxLength: 12 })));
  await fc.assert(
    fc.asyncProperty(fc.noShrink(kernels), damages, async (kernel, picks) => {
      let json = kernelCodec.encode(kernel);
      let survivor = kernel;
      // Each field takes junk, or what a field of that name holds elsewhere. Damage that is accepted adds up.
      for (const [target, source] of picks) {
        const fields = fieldsOf(json);
        const [item, key] = fields[target % fields.length];
        const before = item[key];
        const alike = fields.filter(([, other]) => other === key).map(([each]) => each[key]);
        const choices = source % 4 === 0 ? [undefined, null, 0, -1, 2 ** 32 - 1, 0.5, 'constructor', [], {}] : alike;
        item[key] = structuredClone(choices[(source >>> 2) % choices.length]);
        const decoded = kernelCodec.decode(json);
        verdicts[E.isRight(decoded) ? 'accepted' : 'refused']++;
        if (E.isRight(decoded)) json = kernelCodec.encode((survivor = decoded.right));
        else item[key] = before;
      }
      const text = printWgsl(survivor, { abilities });
      fc.pre(checkKernel(survivor, { abilities }).length === 0);
      expect(E.isRight(text) ? await dawnError(text.right) : text.left.message).toBeUndefined();
      expect(printPtx(survivor)._tag).toBe('Right');
    }),
    { numRuns: Number(process.env['ISOKERNEL_RUNS'] ?? 30) },
  );
  expect(Math.min(verdicts.accepted, verdicts.refused)).toBeGreaterThan(60);
});
