/**
 * The CUDA driver's functions, bound through koffi the first time that a device is opened. Each is bound by its exact
 * symbol, since an unsuffixed twin is an older ABI. Handles and device addresses go as 64-bit integers.
 */
import type { KoffiFunc } from 'koffi';
import { gpuError, messageOf } from '../../src/gpu/error.js';
import { importKoffi, type Koffi, roomyStack } from '../native/koffi.js';
import { failure } from './errors.js';

const [int, uint, word, memory] = ['int', 'unsigned int', 'uint64_t', 'void *'];

const signatures = {
  cuInit: [uint],
  cuDriverGetVersion: [memory],
  cuGetErrorName: [int, memory],
  cuDeviceGetCount: [memory],
  cuDeviceGet: [memory, int],
  cuDeviceGetName: [memory, int, int],
  cuDeviceGetAttribute: [memory, int, int],
  cuDeviceTotalMem_v2: [memory, int],
  cuDevicePrimaryCtxRetain: [memory, int],
  cuCtxSetCurrent: [word],
  cuStreamCreate: [memory, uint],
  cuStreamQuery: [word],
  cuStreamSynchronize: [word],
  cuStreamDestroy_v2: [word],
  cuMemPoolCreate: [memory, memory],
  cuMemPoolSetAttribute: [word, int, memory],
  cuMemPoolTrimTo: [word, word],
  cuMemPoolDestroy: [word],
  cuMemAllocFromPoolAsync: [memory, word, word, word],
  cuMemFreeAsync: [word, word],
  cuMemAlloc_v2: [memory, word],
  cuMemFree_v2: [word],
  cuMemHostAlloc: [memory, word, uint],
  cuMemFreeHost: [word],
  cuMemsetD32Async: [word, uint, word, word],
  cuMemcpyHtoDAsync_v2: [word, memory, word, word],
  cuMemcpyDtoHAsync_v2: [memory, word, word, word],
  cuMemcpyDtoDAsync_v2: [word, word, word, word],
  cuLibraryLoadData: [memory, memory, memory, memory, uint, memory, memory, uint],
  cuLibraryGetModule: [memory, word],
  cuLibraryUnload: [word],
  cuModuleGetFunction: [memory, word, 'const char *'],
  cuFuncSetAttribute: [word, int, int],
  cuOccupancyMaxActiveBlocksPerMultiprocessor: [memory, word, int, word],
  cuLaunchKernel: [word, uint, uint, uint, uint, uint, uint, uint, word, memory, memory],
  cuLaunchKernelEx: [memory, word, memory, memory],
  cuTensorMapEncodeTiled: [memory, int, uint, word, memory, memory, memory, memory, int, int, int, int],
  cuEventCreate: [memory, uint],
  cuEventRecordWithFlags: [word, word, uint],
  cuEventElapsedTime: [memory, word, word],
  cuEventDestroy_v2: [word],
  cuStreamBeginCapture_v2: [word, int],
  cuStreamEndCapture: [word, memory],
  cuGraphInstantiateWithFlags: [memory, word, word],
  cuGraphLaunch: [word, word],
  cuGraphExecDestroy: [word],
  cuGraphDestroy: [word],
};

export type Call = keyof typeof signatures;
export type Argument = number | bigint | string | ArrayBufferView | null;
type Functions = Readonly<Record<Call, KoffiFunc<(...args: Argument[]) => number>>>;

/** CUDA 12.0, the first with every function above. */
const oldestVersion = 12000;

/** The first whose graphs keep a programmatic dependent launch. */
const overlapVersion = 12030;

const showVersion = (version: number): string => `CUDA ${Math.floor(version / 1000)}.${(version % 1000) / 10}`;

async function requireKoffi(): Promise<Koffi> {
  try {
    return await importKoffi();
  } catch (cause) {
    const remedy = 'Install it with `npm install koffi`.';
    throw gpuError(
      'unavailable',
      `The cuda back end needs the optional package koffi: ${messageOf(cause)}. ${remedy}`,
      cause,
    );
  }
}

export class Library {
  private constructor(
    /** Each answers with a status, 0 for success. */
    readonly raw: Functions,
    readonly version: string,
    readonly capturesOverlap: boolean,
    readonly koffi: Koffi,
  ) {}

  static async open(path: string): Promise<Library> {
    const koffi = await requireKoffi();
    const missing = (cause: unknown): Error =>
      gpuError(
        'no-driver',
        `No NVIDIA driver at "${path}": ${messageOf(cause)}. Install the driver (the CUDA toolkit is not needed), ` +
          'or name its library in ISOKERNEL_CUDA_LIBRARY.',
        cause,
      );
    let bind: (name: Call) => Functions[Call];
    const found = new Int32Array(1);
    try {
      const handle = koffi.load(path);
      bind = (name) => handle.func(name, int, signatures[name]);
      bind('cuDriverGetVersion')(found);
    } catch (cause) {
      throw missing(cause);
    }
    const [version = 0] = found;
    if (version === 0) throw missing('it is a stub');
    if (version < oldestVersion)
      throw gpuError(
        'old-driver',
        `The NVIDIA driver has ${showVersion(version)}, and ${showVersion(oldestVersion)} is needed. Update it to release 525 or later.`,
      );
    const raw = Object.fromEntries(Object.keys(signatures).map((name) => [name, bind(name as Call)])) as Functions;
    const library = new Library(raw, showVersion(version), version >= overlapVersion, koffi);
    library.call('cuInit', 0);
    return library;
  }

  /** Throws the `GpuError` for any status but success. */
  check(name: Call, status: number): void {
    if (status === 0) return;
    const text = new BigUint64Array(1);
    const known = this.raw.cuGetErrorName(status, text) === 0;
    throw failure(status, `${name} gave ${known ? this.koffi.decode.string(text[0]) : 'error'} (${status})`);
  }

  call(name: Call, ...args: Argument[]): void {
    this.check(name, this.raw[name](...args));
  }

  /** The status of a call on another thread, which has no context; or on this one, if that has too little stack. */
  async inBackground(name: Call, ...args: Argument[]): Promise<number> {
    if ((this.koffi.config().async_stack_size ?? 0) < roomyStack) return this.raw[name](...args);
    return new Promise((resolve, reject) =>
      this.raw[name].async(...args, (error: Error | null, status) =>
        error === null ? resolve(status) : reject(error),
      ),
    );
  }

  /** Calls a function that writes a handle, an address or a size through its first argument. */
  handle(name: Call, ...args: Argument[]): bigint {
    const result = new BigUint64Array(1);
    this.call(name, result, ...args);
    return result[0] as bigint;
  }

  /** Calls a function that writes an `int` through its first argument. */
  integer(name: Call, ...args: Argument[]): number {
    const result = new Int32Array(1);
    this.call(name, result, ...args);
    return result[0] as number;
  }

  /** Where a buffer's bytes are. They stay there as long as it is reachable. */
  addressOf(buffer: ArrayBuffer | Uint8Array): bigint {
    return this.koffi.address(buffer);
  }
}

export function defaultLibrary(): string {
  const named = process.env['ISOKERNEL_CUDA_LIBRARY'] ?? '';
  return named !== '' ? named : process.platform === 'win32' ? 'nvcuda.dll' : 'libcuda.so.1';
}

const opened = new Map<string, Library>();

/** A failure is not remembered, so a driver that is installed meanwhile is found. */
export async function libraryAt(path: string): Promise<Library> {
  const library = opened.get(path) ?? (await Library.open(path));
  if (!opened.has(path)) opened.set(path, library);
  return opened.get(path) ?? library;
}

/** The text in a buffer that C filled. */
export function textOf(bytes: Uint8Array): string {
  const end = bytes.indexOf(0);
  return new TextDecoder().decode(end < 0 ? bytes : bytes.subarray(0, end));
}
