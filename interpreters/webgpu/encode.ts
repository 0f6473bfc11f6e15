/** Adds work to the open batch. This is the path of every dispatch, so it allocates nothing and repeats no call. */
import type { DispatchWork, Work } from '../../src/gpu/executor/driver.js';
import type { Batch } from './batch.js';
import type { Argument, BindSet } from './bindings.js';
import type { Pipeline } from './pipeline.js';
import type { Buffer, Texture } from './resources.js';

/** Work with its bind set, if it is a dispatch. A command buffer runs once only, so a recording is a list of these. */
export interface BoundWork {
  readonly work: Work<WebgpuResources>;
  readonly set: BindSet | undefined;
}

export interface WebgpuResources {
  readonly buffer: Buffer;
  readonly texture: Texture;
  readonly pipeline: Pipeline;
  readonly recording: readonly BoundWork[];
}

const inlineBytes = (args: readonly Argument[], index: number): Uint8Array =>
  (args[index] as { readonly bytes: Uint8Array }).bytes;

function copyIn(batch: Batch, { standIns }: BindSet, args: readonly Argument[]): void {
  for (const { buffer, source } of standIns) {
    const bytes = typeof source === 'number' ? inlineBytes(args, source) : undefined;
    if (bytes !== undefined)
      batch.transfers().copyBufferToBuffer(batch.arena, batch.stage(bytes, -1), buffer, 0, bytes.length);
    else if (typeof source !== 'number')
      batch.transfers().copyBufferToBuffer(source.buffer.native, source.offset, buffer, 0, source.size);
  }
}

function copyBack(batch: Batch, { standIns }: BindSet): void {
  for (const { buffer, source, copiesBack } of standIns)
    if (copiesBack && typeof source !== 'number')
      batch.transfers().copyBufferToBuffer(buffer, 0, source.buffer.native, source.offset, source.size);
}

function dispatch(batch: Batch, { bindings, workgroups }: DispatchWork<WebgpuResources>, set: BindSet): void {
  batch.reserve(set.arenaBytes);
  if ('buffer' in workgroups) batch.watchGrid(workgroups);
  if (set.standIns.length > 0) copyIn(batch, set, bindings);
  const pass = batch.pass();
  const isNewToBatch = set.batch !== batch.number;
  let mustBind = batch.bound !== set;
  for (const { argument, offsets, slot } of set.inlines) {
    const previous = isNewToBatch ? -1 : (offsets[slot] as number);
    mustBind = (offsets[slot] = batch.stage(inlineBytes(bindings, argument), previous)) !== previous || mustBind;
  }
  if (isNewToBatch) {
    set.batch = batch.number;
    for (const used of set.resources) used.batch = batch.number;
  }
  if (batch.pipeline !== set.pipeline) pass.setPipeline((batch.pipeline = set.pipeline));
  if (mustBind) {
    batch.bound = set;
    let index = 0;
    for (const { group, offsets } of set.groups)
      if (offsets === undefined) pass.setBindGroup(index++, group);
      else pass.setBindGroup(index++, group, offsets);
  }
  if ('buffer' in workgroups) {
    workgroups.buffer.batch = batch.number;
    pass.dispatchWorkgroupsIndirect(workgroups.buffer.native, workgroups.offset);
  } else pass.dispatchWorkgroups(workgroups[0], workgroups[1], workgroups[2]);
  if (set.standIns.length > 0) copyBack(batch, set);
}

export function encode(batch: Batch, work: Work<WebgpuResources>, set: BindSet | undefined): void {
  if (work.tag === 'dispatch') dispatch(batch, work, set as BindSet);
  else if (work.tag === 'clear') {
    const { buffer, offset, size } = work.range;
    buffer.batch = batch.number;
    batch.transfers().clearBuffer(buffer.native, offset, size);
  } else {
    const { from, to } = work;
    from.buffer.batch = to.buffer.batch = batch.number;
    batch.transfers().copyBufferToBuffer(from.buffer.native, from.offset, to.buffer.native, to.offset, from.size);
  }
}

/** Whether the device might refuse the work, though our own validation has passed it. */
export function mayFail(work: Work<WebgpuResources>, set: BindSet | undefined): boolean {
  if (work.tag === 'clear') return work.range.buffer.foreign;
  if (work.tag === 'copy') return work.from.buffer.foreign || work.to.buffer.foreign;
  return set?.foreign === true || ('buffer' in work.workgroups && work.workgroups.buffer.foreign);
}
