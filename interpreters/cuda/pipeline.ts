/**
 * A loaded kernel. It has one module for each way in which it has been dispatched: with a uniform by value or in a
 * buffer, with each texture format and sampler, directly or indirectly, and with each set of matrices that bulk copies cannot
 * take. The usual one is compiled on loading.
 */
import type { Workgroups } from '../../src/gpu/command.js';
import { samplerFields } from '../../src/gpu/executor/textures.js';
import { kernelError } from '../../src/gpu/error.js';
import { invocationsOf, type Kernel } from '../../src/ir/kernel.js';
import type { Debugged } from '../../src/passes/lower/debug.js';
import { tensorAt } from '../ptx/bulk/tensor-map.js';
import { type Legal, legalise, printModule, type PtxModule, type Restrictions, usualSpecifics } from '../ptx/module.js';
import type { Signature, Specific } from '../ptx/parameters.js';
import { statuses } from './errors.js';
import type { Dispatch, Given } from './launch.js';
import { textOf } from './library.js';
import type { Stream } from './stream.js';
import { argumentsOf, TensorMaps } from './tensor-maps.js';

/** A compiled module, and the memory through which its launches pass their arguments. */
export interface Variant {
  readonly specifics: readonly Specific[];
  readonly restrictions: string | undefined;
  readonly function: bigint;
  /** The threads of a workgroup, which may include a producer's. */
  readonly size: Workgroups;
  readonly maps: TensorMaps | undefined;
  readonly signature: Signature;
  readonly dynamicBytes: number;
  readonly early: PtxModule['early'];
  /** The parameters, laid out as the signature says. */
  readonly bytes: Uint8Array;
  readonly words: Uint32Array;
  /** Where each of them is. */
  readonly pointers: BigUint64Array | null;
  /** For an indirect module, how many workgroups the card runs at once. */
  readonly resident: Workgroups;
}

/** A pipeline's code. The driver may read the options and write the log that are `held` until it is unloaded. */
export type Loaded = { readonly handle: bigint; readonly held: readonly unknown[] }[];

const jitOptions = { errorLog: 5, errorLogSize: 6 };
const logSize = 16384;
const maxDynamicSharedBytes = 8;

const isSame = (a: Specific, b: Specific): boolean =>
  a === b || (typeof a === 'object' && typeof b === 'object' && samplerFields.every((name) => a[name] === b[name]));

const keyOf = (restrictions: Restrictions | undefined): string | undefined =>
  restrictions && JSON.stringify(restrictions);

export class Pipeline {
  readonly kernel: Kernel;
  readonly decode: Debugged['decode'];
  readonly usual: readonly Specific[];
  private readonly variants: Variant[] = [];
  readonly loaded: Loaded = [];
  private readonly legal: Legal;
  /** Lowers the kernel again, for a launch that rules out some of its bulk copies. */
  private readonly restrict: ((restrictions: Restrictions) => Legal) | undefined;

  constructor(
    private readonly stream: Stream,
    kernel: Kernel,
    debug: boolean,
  ) {
    const lowered = legalise.bind(undefined, kernel, stream.card.target, debug);
    ({ kernel: this.kernel, decode: this.decode } = this.legal = lowered());
    this.restrict = this.legal.bulk && lowered;
    this.usual = usualSpecifics(this.kernel);
  }

  specificOf(given: Given | undefined, position: number): Specific {
    if (given?.kind === 'inline') return this.usual[position];
    return given?.kind === 'texture' ? given.texture.format : given?.kind === 'sampler' ? given.sampler : undefined;
  }

  restrictionsOf(bindings: readonly Given[], workgroups: Dispatch['workgroups']): Restrictions | undefined {
    const { bulk } = this.legal;
    if (bulk === undefined) return undefined;
    if ('buffer' in workgroups) return { only: [] };
    const [given, alone] = [argumentsOf(bindings), workgroups[0] % bulk.cluster !== 0];
    const declined = bulk.maps.filter((map) => tensorAt(map, given) === undefined).map(({ root }) => root);
    if (!alone && declined.length === 0) return undefined;
    const only = bulk.maps.map(({ root }) => root).filter((root) => !declined.includes(root));
    return { only, alone: alone || bulk.cluster === 1 };
  }

  /** The variant for a dispatch, if it has been compiled. Every dispatch comes here, so only bulk copies allocate. */
  find(bindings: readonly Given[], workgroups: Dispatch['workgroups']): Variant | undefined {
    const indirect = !Array.isArray(workgroups);
    const restrictions = keyOf(this.restrictionsOf(bindings, workgroups));
    for (const variant of this.variants) {
      let fits = (variant.signature.counts !== undefined) === indirect && variant.restrictions === restrictions;
      for (let position = 0; fits && position < bindings.length; position++)
        fits = isSame(variant.specifics[position], this.specificOf(bindings[position], position));
      if (fits) return variant;
    }
    return undefined;
  }

  async compile(specifics: readonly Specific[], indirect = false, restrictions?: Restrictions): Promise<Variant> {
    const legal = (restrictions && this.restrict?.(restrictions)) ?? this.legal;
    const printed = printModule(legal, this.stream.card.target, specifics, indirect);
    const module = await this.jit(printed.text);
    this.stream.enter();
    const variant = { specifics, restrictions: keyOf(restrictions), ...this.describe(module, printed) };
    this.variants.push(variant);
    return variant;
  }

  /** Loading a library needs no context, so the compiler can run on another thread. */
  private async jit(text: string): Promise<bigint> {
    const { library } = this.stream;
    const [result, log] = [new BigUint64Array(new ArrayBuffer(8)), new Uint8Array(new ArrayBuffer(logSize))];
    const code = new TextEncoder().encode(`${text}\0`);
    const options = Int32Array.of(jitOptions.errorLog, jitOptions.errorLogSize);
    const values = BigUint64Array.of(library.addressOf(log.buffer), BigInt(logSize));
    const check = (name: 'cuLibraryLoadData' | 'cuLibraryGetModule', status: number): bigint => {
      if (status === statuses.invalidPtx) {
        const message = `${textOf(log).trim()}\n  The lines are those of the kernel's PTX. This is a fault in isokernel: please report it.`;
        throw kernelError('compile', this.kernel.name, [{ kind: 'invalid', message }]);
      }
      library.check(name, status);
      return result[0] as bigint;
    };
    const status = await library.inBackground(
      'cuLibraryLoadData',
      result,
      code,
      options,
      values,
      options.length,
      null,
      null,
      0,
    );
    const handle = check('cuLibraryLoadData', status);
    this.loaded.push({ handle, held: [options, values, log] });
    this.stream.enter();
    return check('cuLibraryGetModule', library.raw.cuLibraryGetModule(result, handle));
  }

  private describe(
    module: bigint,
    { entry, signature, dynamicBytes, bulk, early }: PtxModule,
  ): Omit<Variant, 'specifics' | 'restrictions'> {
    const { library, multiprocessors } = this.stream.card;
    const { parameters, counts } = signature;
    const handle = library.handle('cuModuleGetFunction', module, entry);
    if (dynamicBytes > 0) library.call('cuFuncSetAttribute', handle, maxDynamicSharedBytes, dynamicBytes);
    const fitting = (): number =>
      library.integer('cuOccupancyMaxActiveBlocksPerMultiprocessor', handle, invocationsOf(this.kernel), dynamicBytes);
    const end = Math.max(1, ...parameters.map(({ offset, size }) => offset + size));
    const words = new Uint32Array(new ArrayBuffer(4 * Math.ceil(end / 4)));
    const start = library.addressOf(words.buffer);
    return {
      function: handle,
      size: bulk === undefined ? this.kernel.workgroup : [bulk.threads, 1, 1],
      maps: bulk && new TensorMaps(this.stream, bulk.maps, signature.maps),
      signature,
      dynamicBytes,
      early: library.capturesOverlap ? early : undefined,
      words,
      bytes: new Uint8Array(words.buffer),
      pointers:
        parameters.length === 0 ? null : BigUint64Array.from(parameters, ({ offset }) => start + BigInt(offset)),
      resident: [counts === undefined ? 0 : multiprocessors * Math.max(1, fitting()), 1, 1],
    };
  }
}
