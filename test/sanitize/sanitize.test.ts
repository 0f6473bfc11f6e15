import { sanitizer, showSanitizerReport } from 'isokernel/sanitize';
import { describe, expect, test } from 'vitest';
import { encodeBaseline } from '../../sanitize/report/baseline.js';
import { gpus } from '../support/backends.js';
import { miscompiling, plainDevice, reportOn } from './devices.js';
import {
  bufferOf,
  COPY_DST,
  dispatch,
  groupOf,
  INDIRECT,
  MAP_READ,
  pipelineOf,
  racy,
  shader,
  STORAGE,
  submit,
  UNIFORM,
  wordsOf,
} from './support.js';

/** The GPU suite runs these too, since a real card rounds and schedules as no software GPU does. */
const onDawn = describe.runIf(gpus.some(({ name }) => name === 'webgpu'));

const allOf = (total: number) => ({ total, whole: total, sampled: 0, repeats: 0, unchecked: 0, compared: total });
const once =
  (code: string, bytes = 16, ...grid: number[]) =>
  (device: GPUDevice) =>
    dispatch(device, code, [bufferOf(device, bytes)], ...grid);
const kindsIn = ({ findings }) => findings.map(({ kind, warning }) => (warning ? `${kind} warning` : kind));

onDawn('following the API', () => {
  const add = shader('out[i] += step.a + step.b * step.c + SHIFT + extra;', {
    declarations: `override SHIFT = 0u; struct Step { a: u32, b: u32, c: u32 }
      @group(0) @binding(1) var<uniform> step: Step; @group(1) @binding(0) var<storage> extra: u32;`,
  });

  test('explicit layouts, dynamic offsets, padded uniforms, indirect grids and several passes', async () => {
    const report = await reportOn(async (device) => {
      const entry = (binding: number, type: GPUBufferBindingType, hasDynamicOffset = true) => ({
        binding,
        visibility: 4,
        buffer: { type, hasDynamicOffset },
      });
      const bindGroupLayouts = [[entry(1, 'uniform'), entry(0, 'storage')], [entry(0, 'read-only-storage', false)]].map(
        (entries) => device.createBindGroupLayout({ entries }),
      );
      const pipeline = pipelineOf(device, add, {
        constants: { SHIFT: 1000 },
        layout: device.createPipelineLayout({ bindGroupLayouts }),
      });
      const [out, grid] = [bufferOf(device, 288), bufferOf(device, Uint32Array.of(9, 2, 1, 1, 0, 1, 1), INDIRECT)];
      const steps = bufferOf(
        device,
        Uint32Array.from({ length: 135 }, (_, i) => i),
        UNIFORM,
      );
      const extra = bufferOf(device, Uint32Array.of(10_000), STORAGE);
      const group = groupOf(device, pipeline, [
        { buffer: out, size: 32 },
        { buffer: steps, size: 284 },
      ]);
      const begin = (pass: GPUComputePassEncoder) => {
        pass.setPipeline(pipeline);
        pass.setBindGroup(1, groupOf(device, pipeline, [extra], 1));
      };
      submit(
        device,
        (pass) => {
          begin(pass);
          pass.setBindGroup(0, group, [256, 0]);
          pass.dispatchWorkgroups(1);
          pass.dispatchWorkgroupsIndirect(grid, 4);
          pass.dispatchWorkgroupsIndirect(grid, 16);
        },
        (pass) => {
          begin(pass);
          pass.setBindGroup(0, group, Uint32Array.of(7, 0, 256), 1, 2);
          pass.dispatchWorkgroups(1);
        },
      );
      for (const buffer of [steps, extra, grid]) buffer.destroy();
      const words = await wordsOf(device, out);
      expect([words[0], words[4], words[64], words[68]]).toEqual([11_064 + 65 * 66, 0, 22_004, 11_002]);
    });
    expect(report).toMatchObject({
      ok: true,
      findings: [],
      dispatches: allOf(4),
      workgroups: { total: 4, checked: 4 },
    });
  });

  test('a dispatch sees what the one before it in the pass wrote, and a write that came after encoding', async () => {
    const report = await reportOn((device) => {
      const pipeline = pipelineOf(device, shader('out[out[0]] = 1; out[0] += 3;', { size: 1 }));
      const [out, encoder] = [bufferOf(device, 16, STORAGE | COPY_DST), device.createCommandEncoder()];
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, groupOf(device, pipeline, [out]));
      for (let i = 0; i < 2; i++) pass.dispatchWorkgroups(1);
      pass.end();
      device.queue.writeBuffer(out, 0, Uint32Array.of(2));
      device.queue.submit([encoder.finish()]);
    });
    expect(report.findings).toMatchObject([{ kind: 'out-of-bounds', index: 5, dispatches: 1 }]);
  });

  test('errors, scopes, usages and the order of promises are as without it', async () => {
    async function trace(device: GPUDevice) {
      const log: unknown[] = [];
      device.addEventListener('uncapturederror', (event) => (event.preventDefault(), log.push(event.error.message)));
      const pipeline = pipelineOf(device, shader('out[i] = i;'));
      const [destroyed, mapped] = [
        bufferOf(device, 16),
        device.createBuffer({ size: 16, usage: STORAGE, mappedAtCreation: true }),
      ];
      destroyed.destroy();
      for (const buffer of [destroyed, mapped, bufferOf(device, 16, UNIFORM), bufferOf(device, 16, STORAGE | MAP_READ)])
        dispatch(device, pipeline, [buffer]);
      submit(device, (pass) => (pass.setPipeline(pipeline), pass.dispatchWorkgroups(1)));
      submit(device, (pass) => pass.dispatchWorkgroups(1));
      dispatch(device, pipeline, [bufferOf(device, 16)], 2 ** 31);
      const out = bufferOf(device, 16, STORAGE);
      log.push(out.usage, Object.keys(device), await wordsOf(device, out));
      const waiting = bufferOf(device, 16, MAP_READ);
      const mapping = waiting.mapAsync(MAP_READ).then(() => log.push('mapped'));
      device.pushErrorScope('validation');
      dispatch(device, pipeline, [out]);
      for (let i = 0; i < 20; i++) await null;
      log.push(waiting.mapState, await device.popErrorScope(), await mapping);
      log.push(await device.popErrorScope().catch(({ name }) => name));
      await wordsOf(device, bufferOf(device, 4));
      const aborted = bufferOf(device, 16, MAP_READ).mapAsync(MAP_READ);
      dispatch(device, pipeline, [out]);
      device.destroy();
      return [...log, await aborted.catch(({ name }) => name), (await device.lost).reason];
    }
    const checks = sanitizer();
    const plain = await trace(await plainDevice());
    expect(await trace(checks.wrap(await plainDevice()))).toEqual(plain);
    expect(plain.join()).toMatch(/while destroyed[^]*while mapped[^]*pending/);
    const { findings, dispatches, unchecked } = await checks.report();
    expect([findings, dispatches.total, dispatches.whole]).toEqual([[], 9, 1]);
    expect([...new Set(unchecked.map(({ reason }) => reason))]).toEqual([
      expect.stringMatching(/refused/),
      expect.stringMatching(/destroyed or lost/),
    ]);
  });

  test('immediates', async () => {
    const report = await reportOn(async (device) => {
      const pipeline = pipelineOf(
        device,
        shader('out[i] += by.x * by.y;', {
          declarations: 'requires immediate_address_space; var<immediate> by: vec2u;',
        }),
      );
      const out = bufferOf(device, 16);
      submit(device, (pass) => {
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, groupOf(device, pipeline, [out]));
        pass.setImmediates(0, Uint32Array.of(2, 3));
        pass.dispatchWorkgroups(1);
        pass.setImmediates(4, Uint32Array.of(9, 5), 1, 1);
        pass.dispatchWorkgroups(1);
      });
      expect(await wordsOf(device, out)).toEqual([16, 16, 16, 16]);
    });
    expect(report).toMatchObject({ findings: [], dispatches: allOf(2) });
  });

  test('textures of every shape, with views, samplers and no usage for copying', async () => {
    const code = `
      @group(0) @binding(0) var out: texture_storage_2d<rgba16float, write>;
      @group(0) @binding(1) var image: texture_2d<f32>;
      @group(0) @binding(2) var cube: texture_cube<f32>;
      @group(0) @binding(3) var volume: texture_3d<i32>;
      @group(0) @binding(4) var depth: texture_depth_multisampled_2d;
      @group(0) @binding(5) var line: texture_1d<f32>;
      @group(0) @binding(6) var blend: sampler;
      @compute @workgroup_size(2, 2) fn main(@builtin(global_invocation_id) id: vec3u) {
        let at = vec2f(id.xy) * 0.3 + 0.2;
        textureStore(out, id.xy, textureSampleLevel(image, blend, at, 1) + textureSampleLevel(cube, blend, vec3(at - 0.4, -1), 0)
          + vec4f(textureLoad(volume, vec3(id.xy, 1), 0)) + textureLoad(depth, id.xy, 3) + textureLoad(line, id.x, 0));
      }`;
    const program = (device: GPUDevice) => {
      const filled = (format: GPUTextureFormat, size: number[], more: object = {}) => {
        const texture = device.createTexture({ format, size, usage: 6, ...more });
        for (let mipLevel = 0; mipLevel < texture.mipLevelCount; mipLevel++) {
          const [width, height] = [texture.width >> mipLevel, texture.height >> mipLevel];
          const bytes = Uint8Array.from({ length: 512 }, (_, i) => i * 37 + mipLevel * 50);
          device.queue.writeTexture({ texture, mipLevel }, bytes, { bytesPerRow: 4 * width, rowsPerImage: height }, [
            width,
            height,
            size[2] ?? 1,
          ]);
        }
        return texture;
      };
      const depth = device
        .createTexture({ format: 'depth24plus', size: [2, 2], sampleCount: 4, usage: 20 })
        .createView();
      const encoder = device.createCommandEncoder();
      const depthStencilAttachment = {
        view: depth,
        depthClearValue: 0.5,
        depthLoadOp: 'clear',
        depthStoreOp: 'store',
      } as const;
      encoder.beginRenderPass({ colorAttachments: [], depthStencilAttachment }).end();
      device.queue.submit([encoder.finish()]);
      dispatch(device, code, [
        device.createTexture({ format: 'rgba16float', size: [2, 2], usage: 8 }),
        filled('bgra8unorm', [8, 8], { mipLevelCount: 3 }).createView({ baseMipLevel: 1 }),
        filled('rgba8unorm', [4, 4, 7]).createView({ dimension: 'cube', baseArrayLayer: 1 }),
        filled('rg8sint', [2, 2, 2], { dimension: '3d' }).createView(),
        depth,
        filled('r8unorm', [2], { dimension: '1d' }).createView(),
        device.createSampler({ magFilter: 'linear', minFilter: 'linear' }),
      ]);
    };
    expect(await reportOn(program)).toMatchObject({ findings: [], uncompared: [], dispatches: allOf(1) });
    const wrong = await reportOn(program, {}, miscompiling('at, 1)', 'at, 0)'));
    expect(wrong.findings).toMatchObject([{ kind: 'mismatch', message: expect.stringMatching(/texel \d of out/) }]);
  });

  test('a write-only texture is checked even if it cannot be read back', async () => {
    const code = `@group(0) @binding(0) var out: texture_storage_2d<rgba8unorm, write>;
      @compute @workgroup_size(1) fn main() { textureStore(out, vec2(X, 0), vec4f()); }`;
    const reportFor = (x: string) =>
      reportOn((device) => {
        Object.defineProperty(device, 'limits', { value: { maxStorageBufferBindingSize: 32, maxBufferSize: 32 } });
        dispatch(device, code.replace('X', x), [
          device.createTexture({ format: 'rgba8unorm', size: [2, 2], usage: 8 }),
        ]);
      });
    expect(await reportFor('1')).toMatchObject({ findings: [], uncompared: [{ reason: 'out was not read back' }] });
    expect(kindsIn(await reportFor('2'))).toEqual(['out-of-bounds']);
  });

  test('several devices and sanitizers, and what was made too early', async () => {
    const [first, second, a, b] = [sanitizer(), sanitizer(), await plainDevice(), await plainDevice()];
    const early = pipelineOf(a, racy);
    for (const device of [a, b, a]) first.wrap(device);
    once(racy)(a);
    once(racy)(second.wrap(b));
    dispatch(a, early, [bufferOf(a, 16)]);
    expect(await first.report()).toMatchObject({
      findings: [{ dispatches: 2 }],
      unchecked: [{ reason: expect.stringMatching(/before the device was wrapped/) }],
    });
    expect((await second.report()).dispatches.total).toBe(1);
  });

  test('bad arguments are refused', () => {
    expect(() => sanitizer().wrap(undefined as never)).toThrow(/navigator.gpu.*undefined/);
    expect(() => sanitizer({ baseline: { version: 2 } })).toThrow(/only version.*2/);
    expect(() => sanitizer({ budget: 0 })).toThrow(/above 0/);
    expect(() => sanitizer({ subgroupSizes: [3] })).toThrow(/4, 8/);
    expect(() => sanitizer({ baseline: { version: 1, findings: [{ kind: 'race' }] } })).toThrow(/findings\[0\]\.id/);
  });
});

onDawn('findings', () => {
  test('a fault that entry points share names each of them', async () => {
    const code = `@group(0) @binding(0) var<storage, read_write> out: array<u32>;
      fn spill(i: u32) { out[i + 9] = 1; }
      @compute @workgroup_size(1) fn first() { spill(0); }
      @compute @workgroup_size(1) fn second() { spill(1); }`;
    const report = await reportOn((device) => {
      const module = device.createShaderModule({ code });
      for (const entryPoint of ['first', 'second', 'first'])
        dispatch(device, device.createComputePipeline({ layout: 'auto', compute: { module, entryPoint } }), [
          bufferOf(device, 8),
        ]);
    });
    expect(report.findings).toMatchObject([{ entry: 'first', entries: ['first', 'second'] }]);
    expect(showSanitizerReport(report)).toContain('dispatches of first, second,');
  });

  test('a fault is reported once, with its lines, its labels and the line that dispatched it', async () => {
    const report = await reportOn((device) => {
      for (const addend of [1, 1, 2])
        dispatch(device, pipelineOf(device, racy.replace('+ 1', `+ ${addend}`), { label: 'swap' }), [
          bufferOf(device, 8),
        ]);
    });
    const dispatchedAt = expect.stringMatching(/test\/sanitize\/support\.ts:\d+:\d+$/);
    expect(report).toMatchObject({
      ok: false,
      findings: [
        {
          kind: 'race',
          file: 'swap',
          line: 4,
          related: { line: 3 },
          dispatches: 3,
          dispatchedAt,
          labels: { pass: 'step', encoder: 'frame' },
        },
      ],
    });
    expect(showSanitizerReport(report)).toMatch(
      /^swap:4:\d+: race: [^]*line 3 +pair\[i\] = i \+ 1;[^]*1 finding\. Checked 3 of 3/,
    );
  });

  test('the same line in two shaders is two faults, and a baseline accepts only the one that it knows, wherever it moves', async () => {
    const [old, other] = [shader('out[i + 1] = 1;'), shader('let unused = i;\nout[i + 1] = 1;')];
    const baseline = await reportOn(once(old));
    const both = await reportOn((device) => [other, `// Moved.\n${old}`].forEach((code) => once(code)(device)), {
      baseline,
    });
    expect(both.findings.map(({ line, accepted }) => [line, accepted])).toEqual([
      [4, undefined],
      [4, true],
    ]);
    expect(await reportOn(once(other), { baseline })).toMatchObject({ ok: true, unmatched: 0 });
    expect(await reportOn(once(racy), { baseline })).toMatchObject({ ok: false, unmatched: 1 });
  });

  test('shaders that differ in their labels and numbers have a fault each, and a baseline knows which is which', async () => {
    const running =
      (...labels: string[]) =>
      (device: GPUDevice) => {
        for (const label of labels)
          dispatch(device, pipelineOf(device, shader(`out[i + ${label.length}] = 1;`), { label }), [
            bufferOf(device, 8),
          ]);
      };
    const [one, both] = [await reportOn(running('blur')), await reportOn(running('blur', 'sharpen 1', 'sharpen 10'))];
    expect(both.findings).toMatchObject([{ file: 'blur' }, { file: 'sharpen 1', dispatches: 2 }]);
    expect(both.findings[0].id).not.toBe(both.findings[1].id);
    const acceptedBy = async (baseline: object) =>
      (await reportOn(running('sharpen 1', 'blur'), { baseline })).findings.map(({ accepted }) => accepted);
    expect([await acceptedBy(one), await acceptedBy(both)]).toEqual([
      [undefined, true],
      [true, true],
    ]);
  });

  test('an integer override loses the fraction of its value, and a float keeps it', async () => {
    const declarations = 'override N = 1u; @id(3) override M: i32; override F: f32;';
    const code = shader('out[N + u32(M) + u32(F * 2)] = 1;', { size: 1, declarations });
    const constants = { N: 2.7, 3: 1.5, F: 0.5 };
    const { findings } = await reportOn((device) =>
      dispatch(device, pipelineOf(device, code, { constants }), [bufferOf(device, 8)]),
    );
    expect(findings).toMatchObject([{ message: expect.stringMatching(/index 4/), constants: { N: 2, 3: 1, F: 0.5 } }]);
  });

  test('an update drops the entries of a baseline that were checked and are gone, and no others', async () => {
    const clean = await reportOn(once(shader('out[0] = 1;', { size: 1 })));
    const entries = ['', 'a', 'b'].map((id) => ({ kind: 'race' as const, id, shader: id, code: [], description: id }));
    const keptAfter = (changes: object) => JSON.parse(encodeBaseline({ ...clean, ...changes }, entries)).findings;
    expect(keptAfter({})).toEqual([]);
    expect(keptAfter({ dispatches: { total: 0 } })).toEqual(entries);
    expect(keptAfter({ unchecked: [{ shader: 'b' }, { shader: 'shader-01234567' }] })).toEqual([
      entries[0],
      entries[2],
    ]);
  });

  test('a device that is wrong is a mismatch, and one that rounds otherwise is not', async () => {
    const code = shader('out[i] = exp(f32(i)) / 3.0 + 0.1;', { type: 'array<f32>' });
    expect(await reportOn(once(code))).toMatchObject({ findings: [], dispatches: allOf(1) });
    const wrong = await reportOn(once(code), {}, miscompiling('+ 0.1', '+ 0.1001'));
    expect(wrong.findings).toMatchObject([
      { kind: 'mismatch', line: 2, message: expect.stringMatching(/out\[0\].*4 values differ/) },
    ]);
    expect(kindsIn(await reportOn(once(code, 32), {}, miscompiling('+ 0.1;', '+ 0.1; out[7] = 1;')))).toEqual([
      'mismatch',
    ]);
  });

  const append = shader('if id.x % 4 == 1 { out.items[atomicAdd(&out.count, 1)] = i; }', {
    type: 'List',
    declarations: 'struct List { count: atomic<u32>, items: array<u32> }',
  });

  test.each([1, 2e-4, 1e-5])('the order of atomics and races are no mismatch, with a budget of %d', async (budget) => {
    const report = await reportOn(
      (device) => [append, shader('out[0] = i;', { size: 1 })].forEach((code) => once(code, 1024, 200)(device)),
      { budget },
    );
    expect(kindsIn(report)).toEqual(['race']);
    // At the least budget only the first workgroup is compared, and the device may well have run that one first.
    if (budget > 1e-5) expect(report.uncompared).toHaveLength(2);
  });

  test('a race with a workgroup outside the sample is looked for, and not called a mismatch', async () => {
    const code = shader('if i == 0 || i == 77 { out[0] += i + 1; }', { size: 1 });
    expect(kindsIn(await reportOn(once(code, 4, 100), { budget: 2e-4 }))).toEqual(['race']);
  });

  test('other subgroup sizes', async () => {
    const options = { size: 16, declarations: 'enable subgroups;', builtins: '@builtin(subgroup_size) size: u32' };
    const assuming = once(
      shader('let sum = subgroupAdd(1u); if i == 0 { out[0] = sum; }', { ...options, builtins: '' }),
      64,
    );
    expect((await reportOn(assuming)).findings).toMatchObject([
      { kind: 'mismatch', message: expect.stringMatching(/with subgroups of/) },
    ]);
    expect(kindsIn(await reportOn(assuming, { subgroupSizes: [] }))).toEqual([]);
    expect(kindsIn(await reportOn(once(shader('out[i] = size;', options), 64)))).toEqual(['mismatch warning']);
    const total = shader('let sum = subgroupAdd(i); if subgroupElect() { atomicAdd(&out, sum); }', {
      ...options,
      type: 'atomic<u32>',
    });
    expect(await reportOn(once(total))).toMatchObject({ findings: [], dispatches: allOf(1) });
  });
});

onDawn('sampling', () => {
  test('a large grid is sampled, edges first, and the report says so', async () => {
    const report = await reportOn(once(shader('out[i] = i;', { size: 64 }), 4 * 63_999, 1000), { budget: 1e-3 });
    expect(report).toMatchObject({ findings: [{ kind: 'out-of-bounds', index: 63_999 }], dispatches: { sampled: 1 } });
    expect(report.workgroups.checked).toBeLessThan(100);
  });

  test('workgroups that cost more than the budget are checked at both edges, and compared, but not again', async () => {
    const looping = (index: string) => shader(`for (var k = 0u; k < 500; k++) { out[${index}] += k; }`);
    const fourTimes = (code: string) => (device: GPUDevice) => [1, 2, 3, 4].forEach(() => once(code, 160, 10)(device));
    const options = { budget: 1e-4 };
    expect(await reportOn(fourTimes(looping('i + 1')), options)).toMatchObject({
      findings: [{ kind: 'out-of-bounds', index: 40 }],
      dispatches: { sampled: 1, repeats: 3 },
      workgroups: { checked: 2 },
    });
    expect(kindsIn(await reportOn(once(looping('i % 4'), 160, 10), options))).toEqual(['race']);
    expect(kindsIn(await reportOn(once(looping('i'), 160, 10), options, miscompiling('500', '499')))).toEqual([
      'mismatch',
    ]);
  });

  test('error bounds count towards the budget', async () => {
    const checkedIn = async (type: string) => {
      const code = shader(`var x = out[i]; ${'x = x * x + x; '.repeat(20)} out[i] = x;`, { size: 64, type });
      return (await reportOn(once(code, 25_600, 100), { budget: 2e-3 })).workgroups.checked;
    };
    expect(3 * (await checkedIn('array<f32>'))).toBeLessThan(await checkedIn('array<u32>'));
  });

  test('repeats are counted, and one with other parameters is checked', async () => {
    const report = await reportOn(
      (device) => {
        const pipeline = pipelineOf(
          device,
          shader('out[i + shift] = i;', { declarations: '@group(0) @binding(1) var<uniform> shift: u32;' }),
        );
        const [out, shift] = [bufferOf(device, 16), bufferOf(device, 4, UNIFORM | COPY_DST)];
        for (let turn = 1; turn <= 300; turn++) {
          device.queue.writeBuffer(shift, 0, Uint32Array.of(turn === 237 ? 1 : 0));
          dispatch(device, pipeline, [out, shift]);
        }
      },
      { budget: 0.01 },
    );
    expect(report).toMatchObject({
      findings: [{ kind: 'out-of-bounds', dispatches: 1 }],
      dispatches: { total: 300, whole: 11, repeats: 289 },
    });
  });
});
