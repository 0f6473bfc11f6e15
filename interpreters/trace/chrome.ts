/** A trace in Chrome's Trace Event format, whose times are microseconds. */
import type { GpuF } from '../../src/gpu/command.js';
import type { Trace, TraceEntry } from './trace.js';

const tracks = { host: 1, device: 2 };

function nameOf(command: GpuF): string {
  if (command.tag === 'Dispatch') return command.pipeline.source.name;
  return command.tag === 'Load' ? `Load ${command.source.name}` : command.tag;
}

function detailsOf(command: GpuF): object {
  if (command.tag === 'Dispatch')
    return { workgroups: 'buffer' in command.workgroups ? 'indirect' : command.workgroups };
  if ('bytes' in command) return { bytes: command.bytes.length };
  return 'size' in command ? { bytes: command.size } : {};
}

function eventsOf({ command, start, duration = 0, deviceTime, parts = [], error }: TraceEntry): object[] {
  const span = (track: keyof typeof tracks, of: GpuF, from: number, length: number): object => ({
    name: nameOf(of),
    cat: of.tag,
    ph: 'X',
    pid: 1,
    tid: tracks[track],
    ts: from * 1000,
    dur: length * 1000,
    args: { ...detailsOf(of), error: error?.message },
  });
  const host = span('host', command, start, duration);
  if (deviceTime === undefined) return [host];
  // The device's clock is not the host's. Its work ended just before the answer came, and a replay's parts are laid end to end.
  const began = start + Math.max(0, duration - deviceTime);
  let end = began;
  const inside = parts.map((part) =>
    span('device', part.command, (end += part.deviceTime) - part.deviceTime, part.deviceTime),
  );
  return [host, span('device', command, began, deviceTime), ...inside];
}

const metadata = (name: string, args: object, tid?: number): object => ({ name, ph: 'M', pid: 1, tid, args });

/** The text of a `.json` file for Perfetto or `chrome://tracing`: a track for the host, and one for the device's timings. */
export function chromeTrace({ name, entries }: Trace): string {
  const threads = Object.entries(tracks).map(([track, tid]) => metadata('thread_name', { name: track }, tid));
  const traceEvents = [metadata('process_name', { name }), ...threads, ...entries.flatMap(eventsOf)];
  return JSON.stringify({ displayTimeUnit: 'ms', traceEvents });
}
