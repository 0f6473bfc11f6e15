/** `isokernel doctor`: what each back end is here and can do, or how to get it. */
import { table } from '../../laws/table.js';
import type { DeviceInfo } from '../../src/gpu/command.js';
import type { Abilities } from '../../src/ir/abilities.js';
import { openBackend } from '../backends.js';
import { Status } from '../failure.js';
import { BACKENDS, type Options } from '../options.js';
import { print, printJson } from '../terminal.js';

function showBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(bytes + 4) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

function abilityRows({ limits, f16, subgroupSize, matrices, asyncCopy, forwardProgress }: Abilities): string[][] {
  const subgroups = subgroupSize && `subgroups of ${[...new Set([subgroupSize.min, subgroupSize.max])].join(' to ')}`;
  const features = [f16 && 'f16', subgroups, asyncCopy && 'async copies', forwardProgress && 'forward progress'];
  const shapes = matrices.map(
    ({ input, result, m, n, k }) => `${m}x${n}x${k} ${input}${result === input ? '' : `→${result}`}`,
  );
  const orNone = (items: unknown[]): string => (items.length === 0 ? 'none' : items.join(', '));
  return [
    ['features', orNone(features.filter(Boolean))],
    ['matrices', orNone(shapes)],
    [
      'workgroup',
      `${limits.invocations} invocations, within ${limits.workgroupSize.join('x')}; ${showBytes(limits.workgroupMemory)} of memory`,
    ],
    ['grid', `${limits.workgroups.join('x')} workgroups`],
    [
      'bindings',
      `${limits.storageBuffers} storage of ${showBytes(limits.storageBindingSize)}, ${limits.uniformBuffers} uniform of ${showBytes(limits.uniformBindingSize)}`,
    ],
    ['buffer', showBytes(limits.bufferSize)],
  ];
}

function showDevice({ backend, name, driver, abilities }: DeviceInfo, ordinal: number): string {
  const title = `${backend}${ordinal === 0 ? '' : ` device ${ordinal}`}: ${name}${abilities.software && backend !== 'cpu' ? ', a software GPU' : ''}`;
  return `${title}\n${table([...(driver === '' ? [] : [['driver', driver]]), ...abilityRows(abilities)], '  ')}`;
}

/** More cards than any one machine has. */
const MOST_DEVICES = 64;

export async function doctor(options: Options): Promise<Status> {
  const backends = [];
  for (const backend of options.on ?? BACKENDS) {
    const opened = await openBackend(backend, options);
    if ('error' in opened) {
      backends.push({ backend, available: false, devices: [], reason: opened.error.message });
      continue;
    }
    const devices = [{ ordinal: options.device ?? 0, ...opened.info }];
    while (backend !== 'cpu' && options.device === undefined && devices.length < MOST_DEVICES) {
      const next = await openBackend(backend, { ...options, device: devices.length });
      if ('error' in next) break;
      devices.push({ ordinal: devices.length, ...next.info });
    }
    backends.push({ backend, available: true, devices });
  }
  const asked: readonly string[] = options.on ?? (options.install === true ? ['webgpu'] : []);
  const ok = backends.every(({ backend, available }) => available || !asked.includes(backend));
  if (options.json === true)
    printJson({ ok, node: process.versions.node, platform: `${process.platform}-${process.arch}`, backends });
  else {
    const sections = backends.flatMap(({ backend, devices, reason }) =>
      reason === undefined
        ? devices.map((device) => showDevice(device, device.ordinal))
        : [`${backend}: missing\n  ${reason}`],
    );
    print(sections.join('\n\n'));
  }
  return ok ? Status.fine : Status.missing;
}
