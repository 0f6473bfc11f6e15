import { barrier, Gpu, kernel, localIndex, make, runPromise, storageTexture, u32, vec } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { expect, test } from 'vitest';

const at = (x) => make(vec(2, u32), x, 0);
const ones = make(vec(4, u32), 1);

async function findingsOf(body) {
  const bindings = { image: storageTexture('r32uint', { access: 'read-write' }) };
  const source = kernel({ workgroup: [4], bindings }, ({ image }) => body(image));
  const findings = [];
  const program = Gpu.withDevice(function* (device) {
    const image = yield* device.texture({ width: 4, height: 1, format: 'r32uint' });
    yield* device.dispatch(source, { image }, { workgroups: 1 });
  });
  await runPromise(cpu({ onFinding: (finding) => findings.push(finding) }), program);
  return findings;
}

test('a texel out of bounds is a finding when it is stored to, or its value is kept', async () => {
  const expected = [{ kind: 'out-of-bounds', buffer: 'image', index: 4 }];
  expect(await findingsOf((image) => image.store(at(localIndex.add(1)), ones))).toMatchObject(expected);
  const copy = (keep) =>
    findingsOf(function* (image) {
      yield* image.store(at(localIndex), keep(yield* image.load(at(4))));
    });
  expect(await copy((texel) => texel)).toMatchObject(expected);
  expect(await copy((texel) => localIndex.gt(9).select(texel, ones))).toEqual([]);
});

test.each([
  ['texture', []],
  ['storage', ['race']],
])('texels across a %s barrier', async (scope, kinds) => {
  const findings = await findingsOf(function* (image) {
    yield* image.store(at(localIndex), ones);
    yield* barrier(scope);
    yield* image.load(at(localIndex.xor(1)));
  });
  expect(findings.map(({ kind }) => kind)).toEqual(kinds);
});
