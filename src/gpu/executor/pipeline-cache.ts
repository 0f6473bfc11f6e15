/**
 * Finds, among the kernels that a device loaded last, one with the same content, whose pipeline can then be shared.
 * The cache only keeps pipelines alive: one that leaves it lasts for as long as a handle or a recording needs it.
 */
import { hashKernel } from '../../ir/json/hash.js';
import { isWgsl, kernelOf, type Source } from '../../ir/source.js';
import type { SourceLocation } from '../../ir/statement.js';
import type { Eventually, PipelineHandle } from '../command.js';
import type { OpenDevice } from './registry.js';

const textOf = (source: Source): string =>
  isWgsl(source) ? JSON.stringify([source.entry, source.constants, source.text]) : '';

function hashOf(source: Source): string | undefined {
  const kernel = kernelOf(source);
  return kernel && hashKernel(kernel);
}

const isSamePlace = (a?: SourceLocation, b?: SourceLocation): boolean =>
  a?.line === b?.line && a?.column === b?.column && a?.file === b?.file;

/** Whether two kernels with one hash also agree in what it leaves out: their labels and their source locations. */
function haveSameLines(first: Source, second: Source): boolean {
  const pending: unknown[] = [kernelOf(first), kernelOf(second)];
  while (pending.length > 0) {
    const [a, b] = pending.splice(-2) as [Record<string, unknown>?, Record<string, unknown>?];
    if (a === b || typeof a !== 'object' || typeof b !== 'object') continue;
    if (a['label'] !== b['label'] || !isSamePlace(a['at'] as never, b['at'] as never)) return false;
    for (const key in a) if (key !== 'at' && typeof a[key] === 'object') pending.push(a[key], b[key]);
  }
  return true;
}

/** The pipeline of a kernel that is equal to `source`, if there is one. That kernel gives up its place in the cache. */
export function sharedPipeline(
  device: OpenDevice,
  source: Source,
  compile: () => Promise<PipelineHandle>,
): Eventually<PipelineHandle> | undefined {
  const position = device.recent.findLastIndex(
    ({ source: other }) =>
      other.name === source.name &&
      hashOf(other) === hashOf(source) &&
      textOf(other) === textOf(source) &&
      (device.driver.ignoresLines === true || haveSameLines(other, source)),
  );
  const [equal] = position < 0 ? [] : device.recent.splice(position, 1);
  // A refusal is never shared, since it names the lines of the kernel that was refused.
  return equal?.pipeline instanceof Promise ? equal.pipeline.catch(compile) : equal?.pipeline;
}
