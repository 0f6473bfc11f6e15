import { array, f32, family, familyCall, Gpu, input, kernel, make, output, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { blockSize, decodeWeights, weightOffsets } from 'isokernel/formats';
import { rope, ropeTable, rowFamily, rowProgram, Teams, teamShape } from 'isokernel/kernels';
import { describe, expect, test } from 'vitest';
import { useContext } from '../host/support.js';
import { backends } from '../support/backends.js';

const floats = array(f32);
const scaling = family({
  name: 'scale',
  ...rowFamily,
  where: ({ columns }) => columns !== 3,
  buffers: ({ rows, columns }) => ({
    x: { input: floats, length: rows * columns },
    shift: { input: floats, length: columns },
    top: { parameter: f32 },
    y: { output: floats, length: rows * columns },
  }),
  program: rowProgram({ name: 'scale', parameters: ['top'], perColumn: ['shift'] }, function* (row, { top, shift }) {
    const greatest = yield* row.reduce('max', (value) => value);
    yield* row.write((value, place) => value.mul(top).div(greatest).add(shift.at(place)));
  }),
});
const scale = familyCall(scaling, {
  options: ['rows', 'columns'],
  plan: (_, { rows, columns }) => ({ shape: { rows, columns }, parameters: { top: 8 } }),
});
const buffersOn = function* (device) {
  const [x, shift] = [yield* device.buffer(floats, [1, 2, 4, 1]), yield* device.buffer(floats, [0, 100])];
  return { x, shift, y: yield* device.zeros(floats, 4) };
};

describe.each(backends)('$name', ({ executor }) => {
  const { resultOf } = useContext(executor());

  test("a user's row kernel is called as the library's are, and its program can run twice", async () => {
    const y = await resultOf(function* (device) {
      const buffers = yield* buffersOn(device);
      const program = scale(device, buffers, { rows: 2, columns: 2 });
      yield* program;
      yield* buffers.y.clear();
      yield* program;
      return [...(yield* buffers.y.read())];
    });
    expect(y).toEqual([4, 108, 8, 102]);
  });

  test('teams scan a workgroup', async () => {
    const sum = { identity: 0, combine: (a, b) => a.add(b) };
    const y = await resultOf(function* (device) {
      const counting = kernel({ workgroup: [64], bindings: { y: output(array(u32)) } }, function* ({ y }) {
        const teams = new Teams(teamShape(device.abilities, 64));
        const inTeam = yield* teams.scan(sum, make(u32, 1));
        yield* y.at(teams.rank).store((yield* teams.across(sum, inTeam)).earlier.add(inTeam));
      });
      const y = yield* device.zeros(array(u32), 64);
      yield* device.dispatch(counting, { y }, { workgroups: 1 });
      return [...(yield* y.read())];
    });
    expect(y).toEqual(Array.from({ length: 64 }, (_, i) => i + 1));
  });
});

describe('refusals', () => {
  const { errorOf } = useContext(cpu());

  test.each([
    [{ shift: [0, 100] }, { columns: 2 }, 'shift must be a buffer'],
    [{ top: 1 }, { columns: 2 }, 'it has no buffer "top"'],
    [{}, { columns: 4 }, 'shift needs 4 elements, and has 2'],
    [{}, { columns: 3 }, 'its where rules out rows=1 columns=3'],
  ])("a user's family refuses %j, %j", async (changed, options, message) => {
    const error = await errorOf(function* (device) {
      yield* scale(device, { ...(yield* buffersOn(device)), ...changed }, { rows: 1, ...options });
    });
    expect(error.message).toMatch(new RegExp(`pieces.test.ts:\\d+:\\d+: scale: ${message}`));
  });

  test('a position past the table has its line at the end of a hot loop too', async () => {
    const error = await errorOf(function* (device) {
      const [x, positions] = [yield* device.zeros(floats, 2), yield* device.zeros(array(u32), 1)];
      const turns = yield* device.buffer(floats, ropeTable({ capacity: 1, rotated: 2 }));
      const turn = () => rope(device, { x, positions, turns }, { heads: 1, headSize: 2 });
      yield* device.record(Gpu.traverseArray(turn)(Array.from({ length: 400 })));
      yield* positions.write([1]);
      yield* turn();
    });
    expect(error.message).toMatch(/pieces.test.ts:\d+:\d+: rope: positions\[0\] is 1/);
  });

  test('a row is not reduced by an operator whose identity it lacks', async () => {
    const least = rowProgram({ name: 'least' }, function* (row) {
      const low = yield* row.reduce('min', (value) => value);
      yield* row.write((value) => value.sub(low));
    });
    const error = await errorOf(function* (device) {
      yield* least(device, yield* buffersOn(device), { rows: 2, columns: 2 }, { team: 1, held: 1 });
    });
    expect(error.message).toContain("A row is reduced by 'add' or 'max'");
  });

  test('an unknown block type is named', () => {
    for (const use of [blockSize, weightOffsets, (type) => decodeWeights(null, type, null, null, 4)])
      expect(() => use('Q9')).toThrow(/pieces.test.ts.*no block type Q9. There are .*Q4_0/);
  });

  test.each([0, 3, 64, [0, 2, 3]].map((which) => [which]))('decodeWeights refuses %j of Q4_0', (which) => {
    const building = () =>
      kernel({ workgroup: [1], bindings: { w: input(array(u32)), y: output(floats) } }, ({ w, y }) =>
        y.at(0).store(decodeWeights(w, 'Q4_0', make(u32, 0), make(u32, 0), which).values[0]),
      );
    expect(building).toThrow(/pieces.test.ts.*power of two/);
  });
});
