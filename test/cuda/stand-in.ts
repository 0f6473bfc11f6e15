/** Builds and loads the stand-in driver, and sends its launches to the PTX simulator. */
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cuda, type CudaOptions } from 'isokernel/cuda';
import { importKoffi } from '../../interpreters/native/koffi.js';
import { launch } from '../ptx/simulator/launch.js';
import { type Space, within } from '../ptx/simulator/memory.js';
import { type Module, parse } from '../ptx/simulator/module.js';

const koffi = await importKoffi();
const source = fileURLToPath(new URL('stand-in.c', import.meta.url));
const folder = fileURLToPath(new URL('../../node_modules/.cache/stand-in', import.meta.url));

function built(version: number): string {
  const path = join(folder, `${createHash('sha1').update(readFileSync(source)).digest('hex')}-${version}.so`);
  if (existsSync(path)) return path;
  mkdirSync(folder, { recursive: true });
  execFileSync('cc', ['-shared', '-fPIC', `-DVERSION=${version}`, '-o', `${path}.${process.pid}`, source]);
  renameSync(`${path}.${process.pid}`, path);
  return path;
}

const bytesAt = (address: bigint, size: number) => new Uint8Array(koffi.view(address, size));
const callback = (run: (...args: never[]) => unknown, result: string, parameters: string[]) =>
  koffi.register(run, koffi.pointer(koffi.proto(result, parameters)));

let copies = 0;

/** Each call loads a copy of its own, so that no state is shared. `edit` changes each module before it runs. */
export function standIn({
  sm = 90,
  pools = true,
  memory = 2 ** 33,
  version = 13000,
  edit = (text: string) => text,
} = {}) {
  const path = join(folder, `copy-${process.pid}-${copies++}.so`);
  copyFileSync(built(version), path);
  const library = koffi.load(path);
  // The loader knows a library that it holds by its name.
  rmSync(path);
  const [modules, texts, faults]: [Module[], string[], string[]] = [[], [], []];
  const blockAt = library.func('int standInBlock(uint64_t, void *)');

  function globalSpace(): Space {
    const blocks: { start: number; end: number; space: Space }[] = [];
    return (address, size) => {
      let block = blocks.find(({ start, end }) => address >= start && address < end);
      const range = new BigUint64Array(2);
      if (block === undefined && blockAt(address, range) === 0) throw new Error(`address ${address} is in no buffer`);
      const [start, length] = [Number(range[0]), Number(range[1])];
      if (block === undefined)
        blocks.push((block = { start, end: start + length, space: within(bytesAt(range[0]!, length), start) }));
      return block.space(address, size);
    };
  }

  const load = (text: string) => (texts.push(text), modules.push(parse(edit(text))) - 1);
  const pack = (id: number, pointers: bigint, target: bigint) =>
    modules[id]!.parameters.forEach(({ offset, size }, position) => {
      const pointer = BigInt(koffi.decode(pointers, 8 * position, 'uint64_t'));
      bytesAt(target, 4096).set(bytesAt(pointer, size), offset);
    });
  const run = (id: number, grid: bigint, dynamicBytes: number, parameters: bigint) => {
    try {
      const module = modules[id]!;
      const counts = [...new Uint32Array(koffi.view(grid, 12))];
      launch(module, {
        grid: counts,
        dynamicBytes,
        parameters: bytesAt(parameters, 4096).slice(0, module.sizes['param']),
        global: globalSpace(),
      });
      return 0;
    } catch (cause) {
      faults.push((cause as Error).message);
      console.error(`The simulated kernel faulted: ${(cause as Error).message}`);
      return 1;
    }
  };
  library.func('void standInConnect(void *, void *, void *)')(
    callback(load, 'int', ['const char *']),
    callback(pack, 'void', ['int', 'void *', 'void *']),
    callback(run, 'int', ['int', 'void *', 'size_t', 'void *']),
  );
  library.func('void standInReset(int, int, size_t)')(sm, Number(pools), memory);
  return {
    path,
    /** Keeps the library loaded. */
    library,
    /** Every module that was loaded. */
    texts,
    faults,
    executor: (options?: CudaOptions) => cuda({ ...options, library: path }),
    /** Makes a call fail once, after so many have succeeded. */
    fail: (name: string, status: number, after = 0): void =>
      library.func('void standInFail(const char *, int, int)')(name, status, after),
    /** Makes the device seem busy. */
    busy: library.func('void standInBusy(double)') as (milliseconds: number) => void,
    /** Memory blocks, streams, pools, modules, events and graphs. */
    held: library.func('int standInHeld()') as () => number,
  };
}
