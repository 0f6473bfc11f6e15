/**
 * A loaded kernel. It has one module for each way in which it has been dispatched: with a uniform by value or in a
 * buffer, with each texture format and sampler, directly or indirectly. The usual one is compiled on loading.
 */
import { kernelError } from '../../src/gpu/error.js';
import type { Kernel } from '../../src/ir/kernel.js';
import { invocationsOf } from '../../src/ir/kernel.js';
import type { Debugged } from '../../src/passes/lower/debug.js';
import { legalise, printModule, type PtxModule, usualSpecifics } from '../ptx/module.js';
import type { Signature, Specific } from '../ptx/parameters.js';
import type { Card } from './card.js';
import { statuses } from './errors.js';
import { textOf } from './library.js';

/** A compiled module, and the memory through which its launches pass their arguments. */
export interface Variant {
  readonly module: bigint;
  readonly function: bigint;
  readonly signature: Signature;
  readonly dynamicBytes: number;
  /** The parameters, laid out as the signature says. */
  readonly bytes: Uint8Array;
  readonly words: Uint32Array;
  /** Where each of them is. */
  readonly pointers: BigUint64Array;
  /** For an indirect module, how many workgroups the card runs at once. */
  readonly resident: number;
}

const jitOptions = { errorLog: 5, errorLogSize: 6 };
const logSize = 16384;
const maxDynamicSharedBytes = 8;

const keyOf = (specific: Specific): string =>
  typeof specific === 'object' ? `${specific.filter} ${specific.address}` : (specific ?? '');

export class Pipeline {
  readonly kernel: Kernel;
  readonly decode: Debugged['decode'];
  readonly usual: readonly Specific[];
  private readonly variants = new Map<string, Variant>();
  private readonly usualVariant: Variant;

  constructor(
    private readonly card: Card,
    kernel: Kernel,
    debug: boolean,
  ) {
    ({ kernel: this.kernel, decode: this.decode } = legalise(kernel, card.target, debug));
    this.usual = usualSpecifics(this.kernel);
    this.usualVariant = this.compiled(this.usual, false);
  }

  variant(specifics: readonly Specific[], indirect: boolean): Variant {
    const isUsual = !indirect && specifics.every((specific, position) => specific === this.usual[position]);
    return isUsual ? this.usualVariant : this.compiled(specifics, indirect);
  }

  unload(): void {
    for (const { module } of this.variants.values()) this.card.library.raw.cuModuleUnload(module);
  }

  private compiled(specifics: readonly Specific[], indirect: boolean): Variant {
    const key = [indirect, ...specifics.map(keyOf)].join();
    const known = this.variants.get(key);
    if (known !== undefined) return known;
    const printed = printModule(this.kernel, this.card.target, specifics, indirect);
    const module = this.jit(printed.text);
    try {
      const variant = this.describe(module, printed);
      this.variants.set(key, variant);
      return variant;
    } catch (cause) {
      this.card.library.raw.cuModuleUnload(module);
      throw cause;
    }
  }

  private jit(text: string): bigint {
    const { library } = this.card;
    const [module, log] = [new BigUint64Array(1), new Uint8Array(new ArrayBuffer(logSize))];
    const options = Int32Array.of(jitOptions.errorLog, jitOptions.errorLogSize);
    const values = BigUint64Array.of(library.addressOf(log.buffer), BigInt(logSize));
    const status = library.raw.cuModuleLoadDataEx(module, text, options.length, options, values);
    if (status === statuses.invalidPtx) {
      const message = `${textOf(log).trim()}\n  The lines are those of the kernel's PTX. This is a fault in isokernel: please report it.`;
      throw kernelError('compile', this.kernel.name, [{ kind: 'invalid', message }]);
    }
    library.check('cuModuleLoadDataEx', status);
    return module[0] as bigint;
  }

  private describe(module: bigint, { entry, signature, dynamicBytes }: PtxModule): Variant {
    const { library, multiprocessors } = this.card;
    const handle = library.handle('cuModuleGetFunction', module, entry);
    if (dynamicBytes > 0) library.call('cuFuncSetAttribute', handle, maxDynamicSharedBytes, dynamicBytes);
    const fitting = (): number =>
      library.integer('cuOccupancyMaxActiveBlocksPerMultiprocessor', handle, invocationsOf(this.kernel), dynamicBytes);
    const end = Math.max(1, ...signature.parameters.map(({ offset, size }) => offset + size));
    const words = new Uint32Array(new ArrayBuffer(4 * Math.ceil(end / 4)));
    const start = library.addressOf(words.buffer);
    return {
      module,
      function: handle,
      signature,
      dynamicBytes,
      words,
      bytes: new Uint8Array(words.buffer),
      pointers: BigUint64Array.from(signature.parameters, ({ offset }) => start + BigInt(offset)),
      resident: signature.counts === undefined ? 0 : multiprocessors * Math.max(1, fitting()),
    };
  }
}
