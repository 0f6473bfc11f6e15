import { either as E } from 'fp-ts';
import { array, f32, globalId, Gpu, inout, kernel, run, u32, uniform } from 'isokernel';
import { cuda } from 'isokernel/cuda';
import { afterEach, expect, test, vi } from 'vitest';
import { standIn } from './stand-in.js';

const scale = kernel(
  { workgroup: [4], bindings: { by: uniform(array(f32, 100)), data: inout(array(f32)) } },
  ({ by, data }) => data.at(globalId.x).update((old) => old.mul(by.at(0))),
);

/** Uses every function of the driver that can fail. */
const everything = Gpu.withDevice(function* (device) {
  const data = yield* device.buffer(array(f32), [1, 2, 3]);
  const args = { by: Array(100).fill(2), data };
  yield* device.dispatch(scale, args, { indirect: yield* device.buffer(array(u32), [1, 1, 1]) });
  const recording = yield* device.record(device.dispatch(scale, args, { workgroups: 1 }));
  yield* recording.replay();
  yield* recording.time();
  const copy = yield* device.zeros(array(f32), 3);
  yield* data.copyTo(copy);
  return [...(yield* copy.read())];
});

async function failureOf(executor, program = everything) {
  const outcome = await run(executor)(program)();
  if (E.isRight(outcome)) throw new Error(`Expected a failure, and got ${outcome.right}`);
  return outcome.left;
}
const failure = (tag: string, pattern: RegExp) => ({ tag, message: expect.stringMatching(pattern) });

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

test('no driver, at the path of the option or else of the variable', async () => {
  vi.stubEnv('ISOKERNEL_CUDA_LIBRARY', './no-such-driver.so');
  expect(await failureOf(cuda())).toMatchObject(failure('no-driver', /no-such-driver\.so.*Install the driver/));
  expect(await failureOf(cuda({ library: 'libm.so.6' }))).toMatchObject(failure('no-driver', /libm\.so\.6/));
  vi.stubEnv('ISOKERNEL_CUDA_LIBRARY', standIn().path);
  expect(await run(cuda())(everything)()).toEqual(E.right([8, 16, 24]));
});

test('no koffi', async () => {
  vi.resetModules();
  vi.doMock('koffi', () => Promise.reject(new Error('not installed')));
  const { cuda: withoutKoffi } = await import('isokernel/cuda');
  expect(await failureOf(withoutKoffi())).toMatchObject(failure('unavailable', /npm install koffi/));
  vi.doUnmock('koffi');
});

test('an old driver, and an old card', async () => {
  expect(await failureOf(standIn({ version: 10020 }).executor())).toMatchObject(
    failure('old-driver', /CUDA 10\.2.*Update/),
  );
  expect(await failureOf(standIn({ sm: 61 }).executor())).toMatchObject(failure('unsupported', /sm_61.*sm_75/));
});

test('no card at that ordinal', async () => {
  const third = Gpu.withDevice(() => Gpu.of(0), { ordinal: 2 });
  expect(await failureOf(standIn().executor(), third)).toMatchObject(
    failure('no-device', /device 2: the driver sees 2/),
  );
});

test.for([
  ['cuInit', 100, 'no-device', /sees no card.*nvidia-smi/],
  ['cuInit', 34, 'no-driver', /stub/],
  ['cuInit', 803, 'old-driver', /different releases.*Restart/],
  ['cuDevicePrimaryCtxRetain', 46, 'no-device', /another process/],
  ['cuLibraryGetModule', 222, 'old-driver', /Update the driver/],
  ['cuLibraryLoadData', 218, 'compile', /line 12; error : Unknown symbol/],
  ['cuLaunchKernel', 701, 'limit', /maxRegisters/],
  ['cuStreamQuery', 702, 'device-lost', /time limit.*restart/],
  ['cuStreamQuery', 4321, 'driver', /cuStreamQuery gave error \(4321\)/],
] as const)('%s giving %i is %s, and the next program runs', async ([call, status, tag, pattern]) => {
  const driver = standIn();
  driver.fail(call, status);
  expect(await failureOf(driver.executor())).toMatchObject(failure(tag, pattern));
  expect(await run(driver.executor())(everything)()).toEqual(E.right([8, 16, 24]));
});

test('whichever call fails, the program says so and nothing stays held', async () => {
  const calls = `cuStreamCreate cuStreamQuery cuStreamSynchronize cuMemPoolCreate cuMemPoolSetAttribute cuMemAllocFromPoolAsync
    cuMemsetD32Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2 cuLibraryLoadData cuLibraryGetModule cuModuleGetFunction
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuLaunchKernel cuEventCreate cuEventRecordWithFlags cuEventElapsedTime
    cuStreamBeginCapture_v2 cuStreamEndCapture cuGraphInstantiateWithFlags cuGraphLaunch`;
  const driver = standIn();
  for (const call of calls.split(/\s+/)) {
    for (let after = 0; ; after++) {
      driver.fail(call, 1, after);
      const outcome = await run(driver.executor())(everything)();
      expect(driver.held(), `after ${call} failed`).toBe(0);
      if (after > 0 && E.isRight(outcome)) break;
      expect(outcome).toMatchObject({ left: failure('driver', new RegExp(call)) });
    }
  }
});

test.for([true, false])('running out of memory can be caught, with pools %s', async (pools) => {
  const driver = standIn({ pools, memory: 4096 });
  const program = Gpu.withDevice(function* (device) {
    const first = yield* device.zeros(array(f32), 1000);
    const refused = yield* Gpu.attempt(Gpu.map(() => 0)(device.zeros(array(f32), 1000)));
    yield* first.free();
    return [refused, (yield* (yield* device.zeros(array(f32), 1000)).read())[999]];
  });
  expect(await run(driver.executor())(program)()).toMatchObject({
    right: [{ left: failure('out-of-memory', /Free some/) }, 0],
  });
  expect(driver.held()).toBe(0);
});

test('a fault is reported even if nothing is read, and by every later program', async () => {
  vi.spyOn(console, 'error').mockReturnValue();
  const driver = standIn();
  const stray = kernel({ workgroup: [4], bindings: { data: inout(array(f32)) }, unchecked: true }, ({ data }) =>
    data.at(globalId.x).store(1),
  );
  const program = Gpu.withDevice(function* (device) {
    yield* device.dispatch(stray, { data: yield* device.zeros(array(f32), 3) }, { workgroups: 1 });
  });
  const lost = failure('device-lost', /restart it.*unchecked/);
  expect(await failureOf(driver.executor(), program)).toMatchObject(lost);
  expect(await failureOf(driver.executor())).toMatchObject(lost);
  expect(driver.held()).toBe(0);
});
