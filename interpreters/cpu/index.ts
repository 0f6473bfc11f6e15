/** `isokernel/cpu`: the reference evaluator. It runs anywhere, and finds the faults that GPUs hide. */
import type { Executor } from '../../src/gpu/command.js';
import { executorOf } from '../../src/gpu/executor/executor-of.js';
import { cpuDriver, type CpuOptions } from './driver.js';

export type { CpuOptions, DispatchTraffic } from './driver.js';
export type { Acceptance } from '../../src/ir/finding.js';
export type { ByteRange } from './machine/coverage.js';
export type { LaneOrder } from './machine/lane-order.js';
export type { DispatchSample, PartialRead } from './sample.js';
export type { LineTraffic } from './machine/traffic.js';

/**
 * Runs programs on the CPU, with each kernel exactly as it is written. A race, a bad index or any other finding fails
 * the program unless `onFinding` takes it. Every ordinal opens a device of its own.
 */
export const cpu = (options: CpuOptions = {}): Executor => executorOf('cpu', () => cpuDriver(options));
