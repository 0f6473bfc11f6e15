/** Emitted modules are imported, and run on a raw `GPUDevice` that has only what they ask for. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  array,
  bf16,
  f16,
  f32,
  family,
  type Family,
  globalId,
  Gpu,
  i32,
  inout,
  input,
  kernel,
  mat,
  memoised,
  output,
  pack,
  std140,
  struct,
  u32,
  u64,
  uniform,
  unpack,
  vec,
  when,
} from 'isokernel';
import { dawn } from 'isokernel/dawn';
import { readWgsl } from 'isokernel/formats';
import { portableLimits } from 'isokernel/ir';
import { rmsNorm, scan, sort } from 'isokernel/kernels';
import { check, showReport } from 'isokernel/laws';
import { printTypeScript, type TypeScriptOptions } from 'isokernel/typescript';
import ts from 'typescript';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { unwrap } from '../../src/gpu/run.js';
import { dawnAdapter } from '../webgpu/support.js';

const folder = mkdtempSync(join(process.cwd(), '.samples-'));
writeFileSync(join(folder, '.gitignore'), '*');
const files: string[] = [];
let device: GPUDevice;
beforeAll(async () => void (device = await (await dawnAdapter()).requestDevice()));
afterAll(() => (device.destroy(), rmSync(folder, { recursive: true })));

async function emitted(subject, options?: TypeScriptOptions) {
  const [text, file] = [unwrap(await printTypeScript(subject, options)), join(folder, `${files.length}.ts`)];
  writeFileSync(file, text);
  files.push(file);
  return { text, ...(await import(file)) };
}

const [STORAGE, UNIFORM, COPIES] = [0x80, 0x40, 0xc];

function bufferOf(bytes: ArrayBuffer, usage = STORAGE | COPIES) {
  const buffer = device.createBuffer({ size: bytes.byteLength, usage, mappedAtCreation: true });
  new Uint8Array(buffer.getMappedRange()).set(new Uint8Array(bytes));
  buffer.unmap();
  return buffer;
}

/** Submits what `encode` adds, and gives what a buffer then holds. */
async function after(encode: (encoder: GPUCommandEncoder) => void, buffer: GPUBuffer) {
  const [encoder, staging] = [device.createCommandEncoder(), device.createBuffer({ size: buffer.size, usage: 0x9 })];
  encode(encoder);
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(1);
  return staging.getMappedRange().slice(0);
}

/** The family, with the module in place of its program on WebGPU. */
const through = (original: Family, program, free: string[]): Family => ({
  ...original,
  *program(on, buffers, shape, tiling) {
    if (on.handle.backend !== 'webgpu') return yield* Gpu.gen(() => original.program(on, buffers, shape, tiling));
    const given = {};
    for (const [name, each] of Object.entries(buffers))
      if (each?.range) given[name] = { buffer: yield* each.expose(), offset: each.range.offset, size: each.range.size };
    const encoder = device.createCommandEncoder();
    program.encode(encoder, given, Object.fromEntries(free.map((name) => [name, shape[name] ?? buffers[name]])));
    device.queue.submit([encoder.finish()]);
  },
});

describe('a family', () => {
  // Tiles this small reach every span of the length within a few hundred elements.
  test.each([
    [
      'sort',
      sort,
      { key: 'i32', withValues: true, descending: true, ties: true, keyBits: 'middle' },
      { invocations: 4, items: 2, bits: 4 },
      ['length'],
    ],
    [
      'scan',
      scan,
      { operator: 'composition', exclusive: true },
      { invocations: 4, rounds: 1, singlePass: false },
      ['length'],
    ],
    ['rmsNorm', rmsNorm, { columns: 24 }, { team: 4, held: 2 }, ['rows', 'epsilon']],
  ])('%s keeps the laws at any value of its free size', async (_, { family: original }, shape, tiling, free) => {
    const module = await emitted(
      { ...original, shape: { ...original.shape, [free[0]]: { max: 700 } } },
      { shape: { ...shape, [free[0]]: 100 }, tiling, free },
    );
    expect(module.text).not.toMatch(/^import /m);
    expect(module.text).toContain(`${free[0]}, a whole number, from 0 to 700`);
    const program = await module.create(device);
    const report = await check(through(original as Family, program, free), {
      on: [dawn({ device })],
      abilities: { subgroupSize: undefined },
      shape: { ...shape, [free[0]]: { max: 700 } },
      tilings: [tiling],
      cases: 4,
      budget: 2e5,
    });
    expect(report.verdict, showReport(report)).toBe('holds');
    // The evaluator has four cases, and the module those and more.
    expect(report.laws.specification.passed, showReport(report)).toBeGreaterThanOrEqual(8);
    program.destroy();
  });

  const words = array(u32);
  const adding = kernel(
    { name: 'add', workgroup: [4], bindings: { by: uniform(u32), x: input(words), y: inout(words) } },
    ({ by, x, y }) =>
      when(
        globalId.x.lt(y.length),
        y.at(globalId.x).update((old) => old.add(by).add(x.at(globalId.x.rem(x.length)))),
      ),
  );
  /** `y[i] += by + x[i % x.length]`, where the test says what `x` and `by` are. */
  const familyOf = (program, more = {}) =>
    family({
      name: 'my */ `family`',
      shape: { n: { max: 5000 } },
      buffers: ({ n }) => ({ 'the y': { inout: words, length: n }, by: { parameter: u32, ...more } }),
      program: (on, { 'the y': y, by }, { n }) =>
        Gpu.gen(() =>
          program(
            on,
            (x, term = by, source = adding) => on.dispatch(source, { by: term, x, y }, { invocations: n }),
            n,
            by,
          ),
        ),
    });
  const run = async (program, length: number, ...calls: object[]) => {
    const y = bufferOf(new ArrayBuffer(4 * length));
    return [
      ...new Uint32Array(
        await after((encoder) => calls.forEach((values) => program.encode(encoder, { 'the y': y }, values)), y),
      ),
    ];
  };

  test('has its writes, copies, clears and replays, and calls in one submit keep their own values', async () => {
    const module = await emitted(
      familyOf(function* (on, add, n) {
        const [table, zeros] = [yield* on.buffer(words, [1, 2, n]), yield* on.zeros(words, Math.floor(n / 3) + 3)];
        const step = yield* on.record(add(zeros));
        yield* step.replay();
        yield* table.copyTo(zeros.slice(0, 3));
        yield* step.replay();
      }),
      { free: ['n', 'by'] },
    );
    expect(module.text).toContain('Free at run time: n, a whole number, from 0 to 5000; by.');
    expect(await run(await module.create(device), 7, { n: 2, by: 100 }, { n: 7, by: 1000 })).toEqual([
      2202, 2204, 2007, 2000, 2000, 2001, 2002,
    ]);
  });

  test('follows a count that stops at a cap, and shrinks a typical size that is over the limits', async () => {
    const capped = familyOf(function* (on, add, n) {
      yield* add(yield* on.buffer(words, [Math.min(Math.ceil(n / 3), 10)]));
    });
    const limits = { ...portableLimits, storageBindingSize: 1000 };
    const module = await emitted(capped, { abilities: { limits }, free: ['n', 'by'] });
    expect(module.text).toContain('from 0 to 250;');
    const program = await module.create(device);
    const firsts = await Promise.all([27, 28, 31].map(async (n) => (await run(program, n, { n, by: 0 }))[0]));
    expect(firsts).toEqual([9, 10, 10]);
  });

  const hidden = 389;
  test.each([
    ['a remainder', (n) => n % hidden === 0, 389],
    ['a round number', (n) => n === hidden + 611, 1000],
    ['a number in its text', undefined, 1234],
  ])('keeps a special case at %s', async (_, isSpecial, first) => {
    const special = {
      ...familyOf(undefined),
      shape: { n: { max: first + 100 } },
      *program(on, { 'the y': y }, { n }) {
        const by = (isSpecial?.(n) ?? n === 1234) ? 2 : 1;
        yield* on.dispatch(adding, { by, x: yield* on.zeros(words, 1), y }, { invocations: n });
      },
    };
    const program = await (await emitted(special, { shape: { n: 8 }, free: ['n', 'by'] })).create(device);
    const firsts = [first - 1, first, first + 1].map(async (n) => (await run(program, n, { n, by: 0 }))[0]);
    expect(await Promise.all(firsts)).toEqual([1, 2, 1]);
  });

  test('has nothing free that its author did not name, since no sample need meet a special case', async () => {
    const special = familyOf(
      function* (on, add, n, by) {
        yield* add(yield* on.zeros(words, 1), n === 4321 || by === 4321 ? 0 : by);
      },
      { values: 4 },
    );
    const { text, create } = await emitted(special);
    expect(text).toContain('nothing.\n * Fixed: n=1024 by=4.\n * To free n or by, emit with --free NAME');
    const program = await create(device);
    await expect(run(program, 4321, { n: 4321 })).rejects.toThrow('n is fixed at 1024');
    await expect(run(program, 1024, { by: 4321 })).rejects.toThrow('takes no by');
    await expect(run(program, 1024, null)).rejects.toThrow('values must be');
    expect(() => program.encode(device.createCommandEncoder())).toThrow(/buffers must be { .the y. }; got undefined/);
  });

  test('takes multiples alone where its kernels depend on a remainder', async () => {
    const other = kernel(
      { workgroup: [4], bindings: { by: uniform(u32), x: input(words), y: inout(words) } },
      ({ y }) => y.at(0).store(9),
    );
    const module = await emitted(
      familyOf(function* (on, add, n, by) {
        yield* add(yield* on.zeros(words, 1), by, n % 8 === 0 ? adding : other);
      }),
      { free: ['n', 'by'] },
    );
    expect(module.byteLengths(16)).toEqual({ 'the y': 64 });
    for (const n of [12, 5008, -8, 0.5, '8'])
      expect(() => module.byteLengths(n)).toThrow(/n must be a multiple of 8, from 0 to 5000/);
  });

  const baked = memoised((n: number) =>
    kernel({ workgroup: [4], bindings: { by: uniform(u32), x: input(words), y: inout(words) } }, ({ by, y }) =>
      when(globalId.x.lt(y.length), y.at(globalId.x).store(by.add(n))),
    ),
  );
  const perSize = familyOf(
    function* (on, add, n, by) {
      yield* add(yield* on.zeros(words, 1), by * 2, baked(n));
    },
    { values: 4 },
  );

  test('that builds a kernel for each size is fixed at one, and refuses all else when it runs', async () => {
    const [byDefault, module] = [await printTypeScript(perSize), await emitted(perSize, { shape: { n: 2 } })];
    expect(unwrap(byDefault)).toContain('Free at run time: nothing.\n * Fixed: n=1024 by=4.');
    const program = await module.create(device);
    expect(await run(program, 2, { n: 2 })).toEqual([10, 10]);
    await expect(run(program, 2, { n: 3 })).rejects.toThrow('n is fixed at 2');
    await expect(run(program, 2, { by: 3 })).rejects.toThrow('takes no by');
    await expect(run(program, 3, {})).rejects.toThrow('the y must have exactly 8 bytes, and has 12');
    expect(() =>
      program.encode(device.createCommandEncoder(), { 'the y': bufferOf(new ArrayBuffer(8), UNIFORM) }),
    ).toThrow('needs the usage STORAGE');
  });

  const withTable = (use) =>
    familyOf(function* (on, add, n, by) {
      yield* use(yield* on.zeros(words, 1), add, n, by);
    });

  test.each([
    ['reads', withTable((x) => x.read()), {}, /reads a buffer on the host/],
    [
      'clamps a parameter',
      withTable((x, add, _, by) => add(x, Math.min(by, 4096))),
      {},
      /computes with the parameter by/,
    ],
    ['treats 1 apart', withTable((x, add, _, by) => add(x, by === 1 ? 0 : by)), {}, /computes with the parameter by/],
    ['masks a parameter', withTable((x, add, _, by) => add(x, by % 2 ** 24)), {}, /computes with the parameter by/],
    ['has no formula', withTable((x, add, n) => add(x, n * n)), { free: ['n', 'by'] }, /n cannot stay free/],
    ['bakes its free size', perSize, { free: 'n' }, /n cannot stay free/],
    ['leaves a parameter unnamed', withTable((x, add) => add(x)), {}, /free it with --free by/],
    ['computes with a free parameter', perSize, { free: 'by' }, /computes with the parameter by/],
    ['frees what it lacks', perSize, { free: 'm' }, /no size or parameter m to leave free. It has n, by/],
    ['frees two sizes', rmsNorm.family, { free: ['rows', 'columns'] }, /only one of/],
    ['has no such size', perSize, { shape: { m: 1 } }, /has no m/],
    ['has no such value', perSize, { shape: { n: 5001 } }, /n cannot be 5001/],
    ['is a call', sort, {}, /\.family/],
  ])('that %s is refused', async (_, subject, options, message) => {
    expect(await printTypeScript(subject as Family, options)).toMatchObject({
      left: { message: expect.stringMatching(message) },
    });
  });

  test('of the library has its open size and its parameters free unasked', async () => {
    expect(unwrap(await printTypeScript(rmsNorm.family, { shape: { columns: 24 } }))).toMatch(
      /Free at run time: rows, a whole number, from 0 to \d+; epsilon\./,
    );
  });

  test('for a larger device says what it needs, and refuses one that lacks it', async () => {
    const limits = { ...portableLimits, invocations: 512, workgroupSize: [512, 1, 1] as const };
    const abilities = { limits, subgroupSize: { min: 32, max: 32 } };
    const module = await emitted(scan.family, {
      abilities,
      shape: { length: 8 },
      tiling: { invocations: 512, rounds: 1 },
    });
    expect(module.requirements).toEqual({
      requiredFeatures: ['subgroups'],
      requiredLimits: { maxComputeInvocationsPerWorkgroup: 512, maxComputeWorkgroupSizeX: 512 },
    });
    await expect(module.create(device)).rejects.toThrow(/lacks subgroups, maxComputeInvocationsPerWorkgroup of 512/);
    const features = { features: new Set(['subgroups']), limits: module.requirements.requiredLimits };
    await expect(
      module.create({ ...features, adapterInfo: { subgroupMinSize: 8, subgroupMaxSize: 32 } }),
    ).rejects.toThrow(/subgroups of 32/);
  });
});

describe('a kernel', () => {
  const particle = struct(
    { position: vec(3, f32), 'the mass': f16, id: u64, spin: mat(2, 2, f32) },
    { label: 'Particle' },
  );
  const settings = std140(struct({ step: f32, shifts: array(i32, 2) }, { label: 'Part' }));
  const bindings = {
    settings: uniform(settings),
    particles: inout(array(particle)),
    log: output(struct({ count: u32, weights: array(bf16) })),
    halves: input(array(f16)),
  };
  const move = kernel({ name: 'move', workgroup: [2], bindings }, ({ settings, particles, log, halves }) =>
    when(globalId.x.lt(particles.length), function* () {
      yield* particles
        .at(globalId.x)
        .position.update((old) => old.add(settings.step.mul(halves.at(globalId.x).to(f32))));
      yield* when(globalId.x.eq(0), log.count.store(settings.shifts.at(1).to(u32)));
    }),
  );
  const particles = [1, 2, 3].map((i) => ({
    position: [i, 0, -i],
    'the mass': i / 4,
    id: 2n ** 40n + BigInt(i),
    spin: [
      [1, 2],
      [3, i],
    ],
  }));
  let module;
  beforeAll(async () => void (module = await emitted(move)));

  test('runs on values that its own packers lay out', async () => {
    const { types, create, text } = module;
    expect(text).toContain('export interface Particle {');
    const program = await create(device);
    const given = {
      particles: bufferOf(types.particles.pack(particles)),
      log: bufferOf(new ArrayBuffer(8)),
      halves: bufferOf(types.halves.pack([1, 2, 4])),
    };
    const inBuffer = bufferOf(types.settings.pack({ step: 10, shifts: [0, 7] }), UNIFORM);
    const bytes = await after((encoder) => {
      program.encode(encoder, { ...given, settings: { step: 0.5, shifts: [0, 0] } }, { invocations: 3 });
      program.encode(
        encoder,
        { ...given, settings: inBuffer },
        { indirect: bufferOf(Uint32Array.of(1, 1, 1).buffer, 0x100) },
      );
    }, given.particles);
    const moved = [10.5, 21, 2].map((by, i) => ({
      ...particles[i],
      position: particles[i].position.map((x) => x + by),
    }));
    expect(types.particles.unpack(bytes)).toEqual(moved);
    expect(types.log.unpack(await after(() => undefined, given.log))).toEqual({ count: 7, weights: [0, 0] });
    const encode =
      (more: object, grid: object = { workgroups: 1 }) =>
      () =>
        program.encode(device.createCommandEncoder(), { ...given, settings: inBuffer, ...more }, grid);
    expect(encode({ log: undefined })).toThrow('log must be a GPUBuffer');
    expect(encode({ particles: { buffer: given.particles, size: 0 } })).toThrow(/Binding 1 of move takes 48 to/);
    expect(encode({}, { workgroups: 65536 })).toThrow("over the device's limit");
    expect(encode({}, { invocations: 1.5 })).toThrow('whole numbers');
    expect(encode({}, { count: 1 })).toThrow(/grid must be .*; got { count }/);
    expect(() => program.encode(device.createCommandEncoder(), { ...given, settings: inBuffer })).toThrow(
      'grid must be { workgroups }, { invocations } or { indirect }; got undefined.',
    );
    expect(() => program.encode(device.createCommandEncoder())).toThrow('bindings must be { settings, particles,');
    expect(() => program.encode(given, { workgroups: 1 })).toThrow('encoder must be a GPUCommandEncoder');
    await expect(create()).rejects.toThrow('device must be a GPUDevice');
  });

  test('packs as the library does, at every 16-bit float and halfway to the next, and refuses what does not fit', () => {
    const { types } = module;
    const every = new Uint8Array(Uint16Array.from({ length: 2 ** 16 }, (_, bits) => bits).buffer);
    for (const [type, codec] of [
      [f16, types.halves],
      [
        bf16,
        {
          pack: (weights) => types.log.pack({ count: 0, weights }).slice(4),
          unpack: (bytes) => types.log.unpack(Uint8Array.from([0, 0, 0, 0, ...new Uint8Array(bytes)]).buffer).weights,
        },
      ],
    ] as const) {
      const exact = [...(unwrap(unpack(array(type), every) as never) as Float32Array)];
      expect([...codec.unpack(every.buffer)].findIndex((value, i) => !Object.is(value, exact[i]))).toBe(-1);
      const halfway = exact.map((value, i) => (value + exact[i + 1]) / 2).filter(Number.isFinite);
      const values = [
        ...exact.filter((value) => !Number.isNaN(value)),
        ...halfway,
        ...halfway.map((x) => x * (1 - 2 ** -40)),
      ];
      expect(Buffer.from(codec.pack(values)).equals(unwrap(pack(array(type), values) as never))).toBe(true);
    }
    expect(new Uint8Array(types.particles.pack(particles))).toEqual(unwrap(pack(array(particle), particles) as never));
    for (const wrong of [
      { step: 1e39, shifts: [0, 0] },
      { step: 1, shifts: [0, 0.5] },
      { step: 1, shifts: [0] },
      { shifts: [0, 0] },
    ])
      expect(() => types.settings.pack(wrong)).toThrow(RangeError);
    expect(() => types.halves.pack([65520])).toThrow('Expected f16');
    for (const bits of [Uint16Array.of(0x3c00), Buffer.of(0, 0x3c)])
      expect(() => types.halves.pack(bits)).toThrow('numbers or raw bits');
    expect([...types.halves.unpack(Uint16Array.of(0, 0x3c00).subarray(1))]).toEqual([1]);
  });

  test('of WGSL keeps its groups, with textures among them', async () => {
    const text = `
      @group(2) @binding(3) var<storage, read_write> y: array<f32>;
      @group(0) @binding(1) var image: texture_2d<f32>;
      @compute @workgroup_size(1) fn main() { y[0] = textureLoad(image, vec2u(), 0).x + 1; }`;
    const { create, types } = await emitted(readWgsl(text));
    const program = await create(device);
    const [y, texture] = [
      bufferOf(new ArrayBuffer(4)),
      device.createTexture({ size: [1, 1], format: 'r32float', usage: 0x6 }),
    ];
    device.queue.writeTexture({ texture }, Float32Array.of(2), {}, [1, 1]);
    const bytes = await after(
      (encoder) => program.encode(encoder, { y, image: texture.createView() }, { workgroups: 1 }),
      y,
    );
    for (const given of [bytes, new Uint8Array(bytes), Buffer.from([9, ...new Uint8Array(bytes)]).subarray(1)])
      expect([...types.y.unpack(given)]).toEqual([3]);
  });
});

test('every module compiles under the strictest settings, with no types but those of the DOM', () => {
  const strict = [
    'strict',
    'noUncheckedIndexedAccess',
    'noUnusedLocals',
    'noUnusedParameters',
    'erasableSyntaxOnly',
    'exactOptionalPropertyTypes',
  ];
  const options = {
    ...Object.fromEntries(strict.map((name) => [name, true])),
    target: ts.ScriptTarget.ES2022,
    types: [],
    lib: ['lib.es2022.d.ts', 'lib.dom.d.ts'],
  };
  const program = ts.createProgram(files, options);
  const faults = files.flatMap((file) => program.getSemanticDiagnostics(program.getSourceFile(file)));
  expect(
    faults.map(({ file, start = 0, messageText }) => [
      ts.flattenDiagnosticMessageText(messageText, ' '),
      file?.text.slice(start, start + 60),
    ]),
  ).toEqual([]);
});
