/** All that WGSL leaves to a device, each beside the right kernels that are most like it. */
import { runPromise, Gpu, array, u32 } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { readWgsl } from 'isokernel/formats';
import { describe, expect, test } from 'vitest';
import { range } from './support.js';

interface Shader {
  readonly size?: string;
  readonly workgroups?: number;
  readonly waits?: true;
  readonly x?: readonly number[];
}

/** The different outcomes of a body over some seeds: the kinds found, and the first words of `out`. */
async function outcomes(body: string, { size = '8', workgroups = 1, waits, x = [1, 2] }: Shader = {}, options = {}) {
  const { reading } = readWgsl(`enable subgroups; diagnostic(off, subgroup_uniformity);
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    @group(0) @binding(1) var<storage, read_write> a: array<atomic<u32>>;
    @group(0) @binding(2) var<storage> x: array<f32>;
    var<workgroup> w: atomic<u32>; var<workgroup> plain: u32; var<workgroup> v: vec2u;
    @compute @workgroup_size(${size})
    fn main(@builtin(local_invocation_index) me: u32, @builtin(workgroup_id) group: vec3u) {
      _ = &out; _ = &a; _ = &x; ${body}
    }`);
  if (reading._tag === 'Left') throw new Error(reading.left[0]!.message);
  const source = waits ? { ...reading.right, waitsOnWorkgroups: true } : reading.right;
  const [kinds, values, messages] = [new Set<string>(), new Set<string>(), new Set<string>()];
  for (const seed of range(12)) {
    const onFinding = ({ kind, warning, message }) => {
      kinds.add(warning ? `${kind} warning` : kind);
      messages.add(message);
    };
    const program = Gpu.withDevice(function* (device) {
      const [out, a] = [yield* device.zeros(array(u32), 64), yield* device.zeros(array(u32), 64)];
      yield* device.dispatch(source, { out, a, x: yield* device.buffer(array('f32'), x) }, { workgroups });
      return (yield* out.read())[0];
    });
    values.add(String(await runPromise(cpu({ seed, onFinding, ...options }), program)));
  }
  return { kinds: [...kinds].sort(), values: [...values].sort(), text: [...messages].join('\n') };
}

const kindsOf = async (body: string, shader?: Shader) => (await outcomes(body, shader)).kinds;
const right = (value: number) => ({ kinds: [], values: [String(value)] });

describe('atomics that nothing orders', () => {
  const total = 'if me == 0 { out[0] = atomicLoad(&w); }';

  test.each(['atomicStore(&w, 0)', '_ = atomicExchange(&w, 0)'])('%s races an update', async (clear) => {
    const counting = (wait) => `if me == 3 { ${clear}; } ${wait} atomicAdd(&w, 1); workgroupBarrier(); ${total}`;
    expect(await kindsOf(counting(''))).toEqual(['race']);
    expect(await outcomes(counting('workgroupBarrier();'))).toMatchObject(right(8));
  });

  test('a clear by the first workgroup races the tickets of the others', async () => {
    const body = 'if me + group.x == 0 { atomicStore(&a[0], 0); } storageBarrier(); out[atomicAdd(&a[0], 1)] = 1;';
    expect(await kindsOf(body, { workgroups: 3 })).toContain('race');
    expect(await kindsOf(body)).toEqual([]);
  });

  test('a total that is read with no barrier may lack some terms', async () => {
    expect((await outcomes(`atomicAdd(&w, 1); ${total}`)).values.length).toBeGreaterThan(1);
  });

  test('the last workgroup may reset the counter, and a lock may be released by a store', async () => {
    const last = `if me == 0 { atomicAdd(&a[1], 2);
      if atomicAdd(&a[0], 1) == 4 { out[0] = atomicLoad(&a[1]); atomicStore(&a[1], 0); atomicStore(&a[0], 0); } }`;
    expect(await outcomes(last, { workgroups: 5 })).toMatchObject(right(10));
    const locked = `var done = false; while !done {
      if atomicOr(&w, 1) == 0 { atomicStore(&a[0], atomicLoad(&a[0]) + 1); atomicStore(&w, 0); done = true; } }
      workgroupBarrier(); if me == 0 { out[0] = atomicLoad(&a[0]); }`;
    expect(await outcomes(locked)).toMatchObject(right(8));
  });
});

describe('a weak exchange', () => {
  test('fails by seed, and is a warning if that is ignored', async () => {
    const once = 'if me == 0 { _ = atomicCompareExchangeWeak(&w, 0, 5); out[0] = atomicLoad(&w); }';
    expect(await outcomes(once)).toMatchObject({ kinds: ['weak-exchange warning'], values: ['0', '5'] });
  });

  test('must be retried by `exchanged`, since `old_value` matches when it fails', async () => {
    const adding = (done) => `loop { let old = atomicLoad(&w); let r = atomicCompareExchangeWeak(&w, old, old + 1);
      if ${done} { break; } } workgroupBarrier(); if me == 0 { out[0] = atomicLoad(&w); }`;
    expect(await outcomes(adding('r.exchanged'), { workgroups: 1 })).toMatchObject(right(8));
    expect((await outcomes(adding('r.old_value == old'))).values).not.toEqual(['8']);
  });
});

describe('waiting', () => {
  const chain = (id: string, pass = '') => `if me == 0 { let g = ${id}; var spins = 0u;
    while g > 0 && atomicLoad(&a[g]) == 0 { ${pass} }
    let sum = atomicLoad(&a[g]) + 1; atomicStore(&a[g + 1], sum); if g == 11 { out[0] = sum; } }`;
  const [ticket, workgroups] = ['atomicAdd(&a[63], 1)', 12];

  test.each([
    ['group.x', ''],
    [ticket, ''],
    [ticket, 'spins++;'],
    [ticket, 'spins = min(spins + 1, 30); for (var i = 0u; i < spins; i++) { }'],
  ])('by %s needs forward progress (%s)', async (id, pass) => {
    expect(await outcomes(chain(id, pass), { workgroups })).toMatchObject({ kinds: ['spin-wait'], values: ['12'] });
  });

  test('a kernel that asks for it gets it, but no order of starting', async () => {
    expect(await outcomes(chain(ticket), { workgroups, waits: true })).toMatchObject(right(12));
    expect(await outcomes(chain('group.x'), { workgroups, waits: true })).toMatchObject({
      kinds: ['spin-wait warning'],
      values: ['12'],
    });
  });

  test('one that waits for a skipped workgroup is dropped', async () => {
    const options = { sample: 3, onPartialRead: () => undefined };
    expect((await outcomes(chain('group.x'), { workgroups, waits: true }, options)).kinds).toEqual([]);
  });

  test('a barrier across the grid never ends, even if it is accepted', async () => {
    const body = `if me == 0 { atomicAdd(&a[0], 1); }
      loop { if me == 0 { plain = atomicLoad(&a[0]); } if workgroupUniformLoad(&plain) == 40 { break; } }`;
    const accept = range(12).map((line) => ({ kind: 'spin-wait', line: line + 1 }));
    const { kinds, text } = await outcomes(body, { workgroups: 40 }, { accept });
    expect(kinds).toEqual(['spin-wait', 'spin-wait warning']);
    expect(text).toContain('never ends');
  });

  test('a lock that is taken outside its own loop deadlocks in lock step', async () => {
    expect(await kindsOf('while atomicExchange(&w, 1) != 0 { } atomicStore(&w, 0);')).toEqual(['spin-wait']);
  });

  test('a few tries and a fallback, or a flag that only cuts work short, are no wait', async () => {
    const tries =
      'var n = 0; loop { if atomicLoad(&a[0]) != 0 || n == 200 { break; } n++; } if group.x + me == 0 { out[0] = 1; }';
    expect(await outcomes(tries, { workgroups: 2 })).toMatchObject(right(1));
  });

  test.each([
    'var i = 0u; var sum = 0u; while i < 4 { sum += 1; } out[me] = sum;',
    'var i = me; while i != 99 { i = (i + 1) % 3; out[me] = 1; }',
    'for (var i = 0u; i < 4; i += group.x) { out[me] = 1; }',
  ])('an endless loop is named long before the step limit: %s', async (body) => {
    const { kinds, text } = await outcomes(body);
    expect([kinds, text]).toEqual([['step-limit'], expect.stringContaining('endless loop')]);
  });

  test('a loop that counts in memory, or in a variable of the loop around it, ends', async () => {
    expect(await outcomes('while out[me] < 300 { out[me] += 1; }')).toMatchObject(right(300));
    const nested = 'var n = 0u; while n < 200 { var k = 0; while k < 64 { k++; } n++; } out[me] = n;';
    expect(await outcomes(nested, { size: '1' })).toMatchObject(right(200));
  });
});

test('lanes are in other orders only in a workgroup of several dimensions', async () => {
  const neighbour = 'let other = subgroupShuffleXor(me, 2); if me == 0 { out[0] = other; }';
  expect((await outcomes(neighbour, { size: '4, 4' })).values).toEqual(['2', '4', '8']);
  expect((await outcomes(neighbour, { size: '4, 4' }, { laneOrder: 'rows' })).values).toEqual(['2']);
  expect((await outcomes(neighbour, { size: '1, 16' })).values).toEqual(['2']);
  const sum = 'let all = subgroupAdd(me); if subgroupElect() { atomicAdd(&w, all); } workgroupBarrier();';
  const total = `${sum} if me == 0 { out[0] = atomicLoad(&w); }`;
  expect(await outcomes(total, { size: '3, 5, 3' }, { subgroupSize: 8 })).toMatchObject(right(990));
});

test.each([
  ['x[0] - x[0] * x[1]', ['non-finite']],
  ['x[0] / x[0]', ['non-finite']],
  ['x[0] * (x[1] - 2)', ['non-finite']],
  ['exp(x[0] - x[1]) + x[2]', []],
  ['select(x[0] - x[0], 0, x[1] > 0)', []],
])('with an infinity and a NaN as inputs, %s gives %j', async (value, kinds) => {
  expect(await kindsOf(`out[me] = bitcast<u32>(${value});`, { x: [-Infinity, 2, NaN] })).toEqual(kinds);
});

test.each([
  [true, 's = select(s, 0, x[me % 2] != x[me % 2]);'],
  [true, 'let p = vec2(s, c); s = f32(all(p == p));'],
  [true, 'for (var i = 0; i < 2; i++) { let y = x[i] - c; var t = s + y; c = (t - s) - y; s = t; }'],
  [true, 'let t = s + x[1]; if abs(s) >= 1 { c += (s - t) + x[1]; } s = t + c;'],
  [true, 'let p = s * x[1]; s = fma(s, x[1], -p);'],
  [true, 'let big = s * 4097; s = s - (big - (big - s));'],
  [false, 'let before = s; s = s * x[1]; s = f32(s != before);'],
  [false, 'let before = s; if x[1] > 0 { s = 3; } s = f32(s != before);'],
  [false, 'let before = s; for (var i = 0; i < 2; i++) { c += f32(s == before); s += 1; } s = c;'],
  [false, 'let d = x[1] - s; s += d / 2; s = d * (x[1] - s) + (s + (c - s)) + (c - c);'],
])('fast math: %s for %s', async (warns, body) => {
  const kinds = await kindsOf(`var s = x[0]; var c = x[1] * 3; ${body} out[me] = bitcast<u32>(s);`);
  expect(kinds).toEqual(warns ? ['fast-math warning'] : []);
});

test('components of one vector may be stored by one invocation, or on either side of a barrier', async () => {
  const read = 'workgroupBarrier(); out[me] = v.y;';
  expect(await kindsOf(`if me < 2 { v[me] = 1; } ${read}`)).toEqual(['race']);
  expect(await kindsOf(`if me == 0 { v.x = 1; } workgroupBarrier(); if me == 1 { v.y = 1; } ${read}`)).toEqual([]);
  expect(await kindsOf(`v.x = 1; v.y = 2; ${read}`)).toEqual(['race warning']);
});

test('a write after a read is a warning only if the other barrier parts every read from it', async () => {
  const write = 'if me == 0 { plain = 1; }';
  const { kinds, text } = await outcomes(`out[me] = plain; storageBarrier(); ${write}`);
  expect([kinds, text]).toEqual([['race warning'], expect.stringContaining('only the storage barrier at')]);
  expect(await kindsOf(`out[me] = plain; storageBarrier(); if me == 5 { out[me] = plain; } ${write}`)).toEqual([
    'race',
  ]);
  expect(await kindsOf(`${write} storageBarrier(); out[me] = plain;`)).toEqual(['race']);
});
