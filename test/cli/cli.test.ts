import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { beforeAll, describe, expect, test } from 'vitest';
import { encodeNpy, openTensors } from 'isokernel/formats';
import { ggufPart, npy, right, value } from '../formats/support.js';
import { dataPath, hasData } from '../support/data.js';
import { commandLine } from './support.js';

const { bin, noGpu, text, json, textHere, jsonHere, path, write } = commandLine();
const tensorOf = async (file: string, name?: string) => right((await value(openTensors(file))).tensor(name));

describe('doctor', () => {
  test('lists features and limits, and the remedy for what is missing', async () => {
    const { status, stdout, stderr } = await text('doctor', { ISOKERNEL_CUDA_LIBRARY: path('none.so') });
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    expect(stdout).toMatch(/^cpu: .*^webgpu: .*features .*\d+ invocations.*^cuda: missing\n {2}.*driver/ms);
  });

  test('fails with 3 only for a back end that was asked for', async () => {
    expect(await jsonHere('doctor --on cpu,webgpu')).toMatchObject({
      status: 3,
      backends: [
        { available: true },
        { backend: 'webgpu', available: false, reason: expect.stringMatching(/VK_DRIVER_FILES/) },
      ],
    });
  });
});

describe('matmul', () => {
  test('takes both matrices from one .npz, and keeps every part of a split model from --output', async () => {
    write('data.npz', readFileSync('test/formats/npz/compressed.npz'));
    expect(
      await jsonHere(
        `run matmul --weights ${path('data.npz')} --tensor w --input ${path('data.npz')}#größe/x --on cpu`,
      ),
    ).toMatchObject({
      status: 0,
      buffers: { y: [8, 17, 26, 62] },
    });
    const [first, second] = [1, 2].map((part) => path(`m-0000${part}-of-00002.gguf`));
    for (const part of [1, 2]) write(`m-0000${part}-of-00002.gguf`, ggufPart(part, 2, 2, { [`t${part}`]: part }));
    expect(await json(`run matmul --weights ${first}#t1 --output ${second} --on cpu`)).toMatchObject({
      status: 2,
      error: expect.stringMatching(/input/),
    });
  });

  test('multiplies .npy files, converting doubles, on each back end', async () => {
    write('w.npy', npy('<f8', '(2, 3)', new Uint8Array(Float64Array.of(1, 4, 2, 5, 3, 6).buffer), { fortran: true }));
    write('x.npy', encodeNpy(Float32Array.of(1, 0, 0, 0, 1, 0, 1, 1, 1), [3, 3]));
    const buffers = { y: [1, 4, 2, 5, 6, 15] };
    expect(await json('run matmul --weights w.npy --input x.npy --output y.npy --on cpu,webgpu')).toMatchObject({
      ...{ status: 0, stderr: '', backend: 'cpu', buffers, findings: [] },
      others: [{ backend: 'webgpu', buffers }],
    });
    expect(readFileSync(path('y.npy')).equals(encodeNpy(Float32Array.from(buffers.y), [3, 2]))).toBe(true);
  });

  test.runIf(hasData).each([
    ['models/stories260K-Q4_0.gguf', 'blk.0.ffn_up.weight'],
    ['models/wide256-Q4_K_M.gguf', 'blk.0.attn_k.weight'],
    ['files/phi-tiny-random.safetensors', 'lm_head.weight'],
  ])('runs on %s', async (file, name) => {
    const tensor = await tensorOf(dataPath(file), name);
    const [m, k] = tensor.shape as [number, number];
    // With rows of the identity as its input, each output is one weight, exactly.
    const picked = [0, 17, k - 1];
    write(
      'picks.npy',
      encodeNpy(
        Float32Array.from({ length: 3 * k }, (_, at) => Number(at % k === picked[Math.floor(at / k)])),
        [3, k],
      ),
    );
    const ran = await text([
      'run',
      'matmul',
      '--weights',
      dataPath(file),
      '--tensor',
      name,
      '--input=picks.npy',
      '--output=y.npy',
    ]);
    expect(ran).toMatchObject({ status: 0, stdout: expect.stringContaining('Saved y to y.npy') });
    const [weights, y] = [await value(tensor.values()), await tensorOf(path('y.npy'))];
    expect(y.shape).toEqual([3, m]);
    const expected = picked.flatMap((column) => Array.from({ length: m }, (_, row) => weights[row * k + column]! + 0));
    expect(Array.from(await value(y.values()), (each) => each + 0)).toEqual(expected);
  });

  test.runIf(hasData)('tunes on real weights, and keeps the winner', async () => {
    const weights = ['--weights', dataPath('models/stories260K-Q4_0.gguf'), '--tensor', 'blk.0.ffn_up.weight'];
    const report = await json([
      'tune',
      'matmul',
      ...weights,
      ...'--on webgpu --shape n=4 --tilings 2 --cases 1 --seconds 0.5 --save t.json'.split(' '),
    ]);
    expect(report).toMatchObject({ status: 0, ok: true, skipped: [], shape: { m: 172, k: 64, n: 4, weights: 'Q4_0' } });
    expect(report.tilings).toContainEqual(
      expect.objectContaining({ tiling: report.winner.tiling, backend: 'webgpu', ok: true }),
    );
    expect(JSON.parse(readFileSync(path('t.json'), 'utf8')).winners).toMatchObject([{ tiling: report.winner.tiling }]);
  });

  test.each([
    ['wgsl', /@compute/],
    ['ptx', /\.target sm_75/],
    ['json', /^\{.*"workgroup":\[/],
    ['ts --shape m=64,k=64,n=64 --free none', /Free at run time: nothing[^]*export async function create/],
  ])('is emitted as %s with no GPU', async (language, expected) => {
    expect(await textHere(`emit matmul --to ${language}`)).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(expected),
    });
  });

  test('is emitted as a list of kernels under --json, however many there are', async () => {
    const { stdout } = await textHere('emit matmul --to json --json');
    expect(JSON.parse(stdout)).toMatchObject({ ok: true, to: 'json', kernels: [{ name: 'matmul' }] });
  });
});

describe("a user's TypeScript", () => {
  test('runs, with the same inputs for the same seed, and what it prints stays out of the JSON', async () => {
    const command = 'run kernels.ts --entry scale --shape n=5';
    const [first, again, other] = [
      await json(command),
      await json(`${command} --on webgpu`),
      await json(`${command} --seed 2`),
    ];
    expect(first).toMatchObject({ status: 0, ok: true, backend: 'cpu', stderr: 'a module may print\n' });
    expect(first.buffers.y).toHaveLength(5);
    expect(again.buffers).toEqual(first.buffers);
    expect(other.buffers).not.toEqual(first.buffers);
  });

  test('a finding has its line', async () => {
    const line =
      readFileSync(path('kernels.ts'), 'utf8')
        .split('\n')
        .findIndex((each) => each.includes('// the race')) + 1;
    const { status, findings } = await json('run kernels.ts --entry racy');
    expect(status).toBe(1);
    expect(findings[0]).toMatchObject({ kind: 'race', file: expect.stringMatching(/kernels\.ts$/), line });
    const accepted = await json(`run kernels.ts --entry racy --accept race:kernels.ts:${line}`);
    expect(accepted).toMatchObject({ status: 0, findings: [{ kind: 'race', accepted: true }] });
  });

  test("the evaluator takes a subgroup size, and limits under WebGPU's names from a Windows file", async () => {
    expect((await json('run kernels.ts --entry lanes --subgroup-size 16')).buffers).toEqual({ y: [16] });
    write(
      'limits.json',
      Buffer.from('\ufeff{\r\n"maxComputeInvocationsPerWorkgroup": 64, "maxVertexBuffers": 8}', 'utf16le'),
    );
    const { status, findings } = await json('run kernels.ts --entry lanes --limits limits.json');
    expect({ status, findings }).toMatchObject({
      status: 1,
      findings: [{ kind: 'invalid', message: expect.stringMatching(/64/) }],
    });
  });

  test('check names the tiling that is wrong, and lists what it skipped', async () => {
    const { status, tilings, skipped, failures, stderr } = await json('check family.ts --seed 7 --cases 4', noGpu);
    expect(status).toBe(1);
    expect(
      Object.fromEntries(tilings.map(({ tiling, ok }: { tiling: { each: number }; ok: boolean }) => [tiling.each, ok])),
    ).toEqual({ 1: true, 2: true, 4: false });
    expect(failures[0].shape).toEqual({ n: 3 });
    expect(skipped).toMatchObject([{ backend: 'webgpu' }, { backend: 'cuda' }]);
    expect(stderr).toMatch(/on the evaluator alone/);
  });

  test('check takes every kernel of a module', async () => {
    const { status, reports } = await json('check kernels.ts --on cpu --cases 3');
    expect(status).toBe(1);
    expect(reports).toMatchObject([{ family: 'lanes' }, { family: 'racy', ok: false }, { family: 'scale', ok: true }]);
  });

  test("a family's exported options hold for check and run, and flags override them", async () => {
    // The user's folder has no packages.
    const fastCheck = JSON.stringify(createRequire(import.meta.url).resolve('fast-check'));
    write('sparse.ts', readFileSync('test/cli/modules/sparse.ts', 'utf8').replace("'fast-check'", fastCheck));
    const { status, coverage } = await json('check sparse.ts --on cpu');
    expect([status, coverage.cases]).toEqual([0, 3]);
    expect(coverage.sizes.n.every((n) => n >= 5 && n <= 9)).toBe(true);
    expect((await json('check sparse.ts --on cpu --shape n=40')).coverage.sizes.n).toEqual([40, 40]);
    expect(await json('run sparse.ts')).toMatchObject({ status: 0, findings: [] });
  });

  test('tune times only what passed', async () => {
    const { status, stdout } = await text('tune family.ts --on cpu --shape n=200 --seconds 0.1');
    expect(status).toBe(1);
    expect(stdout).toMatch(/Timed 2 at n=200\n.*each\n.*[12]\n.*[12]\nWinner on cpu, at .*B\/s: each=[12]\n$/);
  });
});

test("a WGSL file runs from its case, and Dawn's warnings about it stay out of the JSON", async () => {
  write(
    'twice.wgsl',
    `@group(0) @binding(0) var<storage, read_write> data: array<f32>;
     @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) i: u32) { data[i] *= TIMES; return; _ = 1; }`,
  );
  write('twice.json', JSON.stringify({ workgroups: [1, 1, 1], buffers: { data: [1, 2, 3] } }));
  const ran = await json('run twice.wgsl --case twice.json -D TIMES=2 --on webgpu');
  expect(ran).toMatchObject({ status: 0, stderr: '', buffers: { data: [2, 4, 6] } });
});

describe('files', () => {
  const command = 'run copy.wgsl --case copy.json';
  const shell = (line: string) =>
    spawnSync('sh', ['-c', line.replace('ISOKERNEL', '"$0" "$1"'), process.execPath, bin], { cwd: path('.') });
  beforeAll(() => {
    write('bindings.wgsl', '@group(0) @binding(0) var<storage, read_write> data: array<vec2f>;');
    write('fast.wgsl', '#include "faster.wgsl"');
    write('faster.wgsl', '// for another build');
    write(
      'copy.wgsl',
      '#ifdef FAST\n#include "fast.wgsl"\n#endif\n#include "bindings.wgsl"\n@compute @workgroup_size(1) fn main() { data[0] = data[1]; }',
    );
    write(
      'data.npy',
      encodeNpy(Float32Array.from({ length: 10000 }, (_, index) => (index === 9999 ? -Infinity : index))),
    );
    write('golden.npy', 'what check compares with');
    write(
      'copy.json',
      '{ "workgroups": 1, "buffers": { "data": "file:data.npy" }, "expect": { "data": "file:golden.npy" } }',
    );
    linkSync(path('data.npy'), path('hard.npy'));
    symlinkSync('bindings.wgsl', path('soft.npy'));
    write('outer.mjs', Buffer.from("\uFEFFexport { scale } from './kernels.ts';", 'utf16le'));
  });

  test.each([
    [command, 'hard.npy', 'data.npy'],
    [command, 'soft.npy', 'bindings.wgsl'],
    ['emit copy.wgsl', 'faster.wgsl', 'faster.wgsl'],
    [command, 'golden.npy', 'golden.npy'],
    ['emit outer.mjs', 'kernels.ts', 'kernels.ts'],
  ])('`%s --output %s` leaves its input alone', async (start, output, input) => {
    const before = readFileSync(path(input));
    const error = expect.stringMatching(`would replace .*${input}`);
    expect(await json(`${start} --output ${output}`)).toMatchObject({ status: 2, error });
    expect(readFileSync(path(input))).toEqual(before);
  });

  test('--output leaves alone the other part of a model that is only expected', async () => {
    for (const part of [1, 2]) write(`e-0000${part}-of-00002.gguf`, ggufPart(part, 2, 2, { [`t${part}`]: part }));
    const copy = JSON.parse(readFileSync(path('copy.json'), 'utf8'));
    write('parts.json', JSON.stringify({ ...copy, expect: { data: 'file:e-00001-of-00002.gguf#t1' } }));
    const { status, error } = await json('run copy.wgsl --case parts.json --on cpu --output e-00002-of-00002.gguf');
    expect([status, error]).toEqual([2, expect.stringMatching(/would replace .*e-00002/)]);
  });

  test('run says that it leaves what a case expects to check', async () => {
    expect((await textHere(command)).stderr).toMatch(/does not compare.*isokernel check/);
  });

  test('a disk that fills leaves the old file whole behind its link, and the results are still printed', () => {
    write('old.npy', 'old');
    symlinkSync('old.npy', path('latest.npy'));
    const { status, stdout } = shell(`ulimit -f 8; ISOKERNEL ${command} --output latest.npy --json`);
    const { ok, error, buffers } = JSON.parse(String(stdout));
    expect([status, ok, error]).toEqual([2, false, 'Cannot write latest.npy: file too large.']);
    expect([buffers.data.length, buffers.data[0], buffers.data.at(-1)]).toEqual([5000, [2, 3], [9998, '-Infinity']]);
    expect(readFileSync(path('latest.npy'), 'utf8')).toBe('old');
    expect(readdirSync(path('.')).filter((name) => name.startsWith('old.npy'))).toEqual(['old.npy']);
  });

  test('stdout as the output holds the file and nothing else', async () => {
    const { status, stdout, stderr } = shell(`ISOKERNEL ${command} --output /dev/stdout`);
    expect([status, stdout.length, String(stderr)]).toEqual([0, 40128, expect.stringContaining('data = [[2, 3]')]);
    expect((await value(openTensors(stdout))).tensors[0]?.shape).toEqual([5000, 2]);
  });

  test('two case files tuned into one file keep a winner each', async () => {
    for (const name of ['small', 'large']) {
      write(`${name}.json`, `{ "workgroups": 1, "buffers": { "data": "random:${name === 'small' ? 2 : 50}" } }`);
      await textHere(`tune copy.wgsl --case ${name}.json --on cpu --cases 1 --seconds 0.01 --save tuned/both.json`);
    }
    const { winners } = JSON.parse(readFileSync(path('tuned/both.json'), 'utf8'));
    expect(winners).toMatchObject([{ label: '../small.json' }, { label: '../large.json' }]);
  });

  test("a case's paths go up from where a linked folder leads", async () => {
    mkdirSync(path('real/cases'), { recursive: true });
    symlinkSync('real/cases', path('linked'));
    write('real/data.npy', encodeNpy(Float32Array.of(1, 2, 3, 4)));
    write('real/cases/up.json', '{ "workgroups": 1, "buffers": { "data": "file:../data.npy" } }');
    expect((await jsonHere('run copy.wgsl --case linked/up.json')).buffers.data.flat()).toEqual([3, 4, 3, 4]);
  });

  test('two sweeps of one name add up', async () => {
    write('set.wgsl', '#include "bindings.wgsl"\n@compute @workgroup_size(1) fn main() { data[0].x = K; }');
    write('set.json', '{ "workgroups": 1, "buffers": { "data": "zeros:1" } }');
    const { status, failures } = await jsonHere('check set.wgsl --case set.json --sweep K=1,2 --sweep K=1 --on cpu');
    expect([status, failures[0].tiling]).toEqual([1, { K: 2 }]);
  });

  test("a file's control characters do not reach the terminal", async () => {
    write('escape.json', '{ "\\u001b[2J\\u009b": 1 }');
    const { stdout, stderr } = await textHere('run copy.wgsl --case escape.json --json');
    expect(stdout + stderr).not.toMatch(/[^\n -~]/);
    expect(stderr).toContain('no field "\\u001b[2J\\u009b"');
    expect(JSON.parse(stdout).error).toContain('no field "\u001b[2J\u009b"');
  });
});

test.each<[string, number, RegExp, Record<string, string | Uint8Array>?]>([
  ['chek matmul', 2, /unknown command 'chek'\s+\(Did you mean check/],
  ['run', 2, /missing required argument/],
  ['run matmul --on metal', 2, /some of cpu, webgpu, cuda/],
  ['run matmul --seed x', 2, /whole number/],
  ['run matmull', 2, /no library kernel. The library has .*matmul/],
  ['run matmul --shape q=1', 2, /there is no q/],
  ['run matmul --sweep A=1', 2, /an option of a .wgsl file only/],
  ['check matmul --shape weights=Q4_0,k=5', 2, /cannot run with weights=Q4_0 k=5/],
  ['run matmul --shape m=100000,k=100000', 1, /size of w .*bufferSize/],
  ['run matmul --device 1', 3, /no adapter/],
  ['check matmul --on cuda', 3, /driver/],
  ['run matmul --on webgpu', 3, /no adapter/],
  ['run matmul --weights cut.gguf', 2, /cut.gguf: it is truncated/, { 'cut.gguf': 'GGUF\x03\0\0\0' }],
  [
    'run matmul --weights a.npy --input b.npy',
    2,
    /as long as the weights', 2, but .* has 3/,
    { 'a.npy': encodeNpy(new Float32Array(2)), 'b.npy': encodeNpy(new Float32Array(3)) },
  ],
  ['run matmul --shape m=1,k=1,n=1 --output no/y.npy', 2, /Cannot write no\/y.npy: no such file/],
  ['tune matmul --save bad.json', 2, /tuning file bad.json cannot be used/, { 'bad.json': '{' }],
  ['run matmul --limits typo.json', 2, /no limit "invocation"/, { 'typo.json': '{"invocation": 1}' }],
  ['check matmul --accept race', 2, /Give KIND:LINE/],
  ['check matmul --ulps w=1', 2, /--ulps: in matmul there is no output "w"/],
  ['run matmul --output - --on cpu', 2, /both want stdout/],
  [
    'run idle.wgsl --case vast.json',
    1,
    /grid of 65535 by 65535 by 65535 .* name a GPU with --on, or give run a higher --dispatch-limit/,
    { 'idle.wgsl': '@compute @workgroup_size(1) fn main() {}', 'vast.json': '{ "workgroups": [65535, 65535, 65535] }' },
  ],
  ['check idle.wgsl --case a.json --case b.json', 2, /takes one, and has 'a.json' already/],
  ['emit matmul --output a.wgsl --output b.wgsl', 2, /takes one, and has 'a.wgsl' already/],
  ['emit sort --free length', 2, /--free is an option of --to ts only/],
  ['emit sort --to ts --free rows', 2, /no size or parameter rows to leave free. It has length/],
  ['emit sort --to ts --tuning absent.json', 2, /Cannot read absent.json/],
  ['emit sort --to ts --on cuda', 2, /for WebGPU/],
  ['run matmul --shape m=1 --shape m=2', 2, /m is given two values/],
  ['run absent.ts', 2, /Cannot read absent.ts/],
  ['run kernels.ts', 2, /exports lanes, racy, scale. Pick one with --entry/],
  ['run settings.ts', 2, /exports no kernel or family. It exports FACTOR/],
  ['run syntax.ts', 2, /Cannot load syntax.ts: .*\(2:\d+\)/, { 'syntax.ts': '\nconst = 1;' }],
  ['run throws.mjs', 2, /throws.mjs:2: no good/, { 'throws.mjs': '\nthrow new Error("no good");' }],
])('`%s` exits with %i, and says why', async (command, status, message, files = {}) => {
  for (const [name, contents] of Object.entries(files)) write(name, contents);
  const reason = expect.stringMatching(message);
  const run = /\.(ts|mjs)$/.test(command) ? json : jsonHere;
  expect(await run(command, noGpu)).toMatchObject({ status, ok: false, error: reason, stderr: reason });
});

test('Ctrl-C ends a tuning at once, in silence, and writes no file', async () => {
  write('slow.ts', `export { default } from './family.js';\nsetTimeout(() => console.error('started'), 200);`);
  const child = spawn(process.execPath, [
    bin,
    'tune',
    path('slow.ts'),
    '--cases=100000',
    `--save=${path('never.json')}`,
  ]);
  let printed = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (printed += chunk));
  await once(child.stderr, 'data');
  child.kill('SIGINT');
  expect(await once(child, 'close')).toEqual([null, 'SIGINT']);
  expect(printed).toBe('started\n');
  expect(existsSync(path('never.json'))).toBe(false);
});

describe('--grad', () => {
  const target = `${path('squares.wgsl')} --case ${path('squares.json')}`;
  beforeAll(() => {
    const text = (term: string) => `
      @group(0) @binding(0) var<storage> a: array<f32>;
      @group(0) @binding(1) var<uniform> b: f32;
      @group(0) @binding(2) var<storage, read_write> y: array<f32>;
      @compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u) {
        for (var k = 0u; k <= id.x; k++) { y[id.x] += ${term}; }
      }`;
    write('squares.wgsl', text('b * a[k] * a[k]'));
    write('bits.wgsl', text('b * bitcast<f32>(bitcast<u32>(a[k]) + 1)'));
    write('squares.json', JSON.stringify({ workgroups: 1, buffers: { a: [1, 3], b: 2, y: [0, 0] } }));
  });

  test('run adds the gradients of the sum of the outputs', async () => {
    const { status, buffers, gradients } = await jsonHere(`run ${target} --grad a,b`);
    expect({ status, buffers, gradients }).toEqual({
      status: 0,
      buffers: { y: [2, 20] },
      gradients: { a: [8, 12], b: 11 },
    });
  });

  test("run takes a library kernel's rule, for weights too", async () => {
    const { buffers, gradients } = await jsonHere('run matmul --shape m=1,k=1,n=1 --on cpu --grad w,x');
    expect(Math.fround(gradients.w[0] * gradients.x[0])).toBe(Math.fround([buffers.y].flat(2)[0]));
  });

  test('check runs the law, and emit prints both kernels', async () => {
    const [checked, emitted] = [
      await jsonHere(`check ${target} --cases 2 --grad`),
      await jsonHere(`emit ${target} --grad a`),
    ];
    expect(checked).toMatchObject({ status: 0, headline: expect.stringMatching(/the gradient holds/) });
    expect(emitted.kernels.map(({ name }) => name)).toEqual([
      expect.stringMatching(/_forward$/),
      expect.stringMatching(/_reverse$/),
    ]);
  });

  test('a wrong name is bad usage, and what has no derivative is refused with its line', async () => {
    expect(await jsonHere(`run ${target} --grad c`)).toMatchObject({ status: 2, error: expect.stringMatching(/"c"/) });
    expect(await jsonHere(`run ${target.replace('squares.wgsl', 'bits.wgsl')} --grad a`)).toMatchObject({
      status: 1,
      findings: [{ line: 6 }],
    });
  });
});
