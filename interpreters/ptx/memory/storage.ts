/**
 * Where each variable lives. A local or private variable or a table is in registers, unless some access could land on
 * more parts of it than are worth a select each. All workgroup variables share one block, the zeroed ones first.
 */
import { remembered } from '../../../src/ir/cached.js';
import type { Binding, Global, Kernel, Table, Variable } from '../../../src/ir/kernel.js';
import { bindingsOf, isReadOnly } from '../../../src/ir/kernel.js';
import type { Id, Place } from '../../../src/ir/statement.js';
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { placesOf } from '../../../src/ir/traversal/places.js';
import { walkKernel } from '../../../src/ir/traversal/walk.js';
import { partCount, partType } from '../../../src/types/inspect.js';
import { layoutOf, roundUp } from '../../../src/types/layout.js';
import { writeScalar } from '../../../src/types/pack.js';
import type { Type } from '../../../src/types/type.js';
import type { Code, Operand } from '../code.js';
import type { Index } from './indices.js';
import { type Address, bracket, type Pointer, widest } from './memory.js';
import { type Parameter, type Passing, type Signature, symbol } from '../parameters.js';
import { allocate, leavesOf, literal, nth, type Value } from '../values.js';

/** A buffer array gives the memory of the buffer that an index picks. */
type Addressed = Pointer | ((index: Index) => Pointer);

const mostSelects = 8;
const staticWorkgroupMemory = 48 * 1024;
/** `wgmma` swizzles by address bits, so a tile starts at a multiple of this. */
export const swizzlePeriod = 1024;
const arena = 'workgroup';

export const paddedSize = (type: Type): number => roundUp(layoutOf(type).size, widest);

/** The roots that statements name, and whether each needs an address. */
function survey(kernel: Kernel): Map<Id, boolean> {
  const { definitions, types } = symbolsOf(kernel);
  const choices = ({ root, path }: Place): number => {
    let [type, count] = [types.get(root) as Type, 1];
    for (const step of path) {
      if ('index' in step && definitions.get(step.index)?.kind !== 'constant') count *= partCount(type) ?? Infinity;
      type = partType(type, 'member' in step ? step.member : 0) as Type;
    }
    return count;
  };
  const addressed = new Map<Id, boolean>();
  walkKernel(kernel, (statement) => {
    const narrow = statement.kind === 'load' && (statement.view === 'u8' || statement.view === 'u16');
    for (const place of placesOf(statement))
      addressed.set(place.root, addressed.get(place.root) === true || narrow || choices(place) > mostSelects);
  });
  return addressed;
}

function tilesIn(kernel: Kernel): Set<Id> {
  const roots = new Set<Id>();
  walkKernel(kernel, (statement) => {
    if (statement.kind === 'tileProduct') for (const { root } of placesOf(statement)) roots.add(root);
    if (statement.kind === 'tileLoad') roots.add(statement.to.root);
  });
  return roots;
}

function wordsOf({ type, values }: Table): Uint32Array {
  const view = new DataView(new ArrayBuffer(paddedSize(type)));
  leavesOf(type).forEach(({ scalar, offset }, index) =>
    writeScalar(view, offset, scalar === 'bool' ? 'u32' : scalar, nth(values, index)),
  );
  return new Uint32Array(view.buffer);
}

export class Storage {
  /** Declarations for the module, and for the top of its entry point. */
  readonly declarations = { module: [] as string[], entry: [] as string[] };
  /** The part of the workgroup's block that starts as zeros. */
  readonly zeroed: { readonly address: Address; readonly bytes: number };
  /** Bytes at the block's end that are the printer's own. */
  readonly reserved: Address;
  /** What the launch must ask for, when the block is too big to declare. */
  readonly dynamicBytes: number;
  readonly hasTiles: boolean;
  private readonly addressed: ReadonlyMap<Id, boolean>;
  private readonly memories = new Map<Id, Addressed>();
  private readonly registers = new Map<Id, Value>();

  constructor(
    private readonly code: Code,
    private readonly kernel: Kernel,
    signature: Signature,
    /** Then no binding is read as constant: ptxas would move such loads across the wait, in either direction. */
    private readonly startsEarly: boolean,
    reserve = 0,
  ) {
    this.addressed = survey(kernel);
    bindingsOf(kernel).forEach((binding, position) => this.bind(binding, nth(signature.bindings, position)));
    const start: Address = { space: 'shared', base: arena, offset: 0, align: widest };
    let bytes = 0;
    const tiles = tilesIn(kernel);
    this.hasTiles = tiles.size > 0;
    const place = (uninitialized: true | undefined): void => {
      const variables = this.used().filter(
        (global) => global.space === 'workgroup' && global.uninitialized === uninitialized,
      ) as Variable[];
      for (const { id, type } of variables.sort((a, b) => Number(tiles.has(b.id)) - Number(tiles.has(a.id)))) {
        if (tiles.has(id)) bytes = roundUp(bytes, swizzlePeriod);
        this.memories.set(id, { type, address: { ...start, offset: bytes } });
        bytes += paddedSize(type);
      }
    };
    place(undefined);
    this.zeroed = { address: start, bytes };
    place(true);
    this.reserved = { ...start, offset: roundUp(bytes, swizzlePeriod) };
    if (reserve > 0) bytes = this.reserved.offset + reserve;
    const align = this.hasTiles ? swizzlePeriod : 128;
    this.dynamicBytes = bytes > staticWorkgroupMemory ? bytes : 0;
    if (this.dynamicBytes > 0) this.declarations.module.push(`.extern .shared .align ${align} .b8 ${arena}[];`);
    else if (bytes > 0) this.declarations.entry.push(`  .shared .align ${align} .b8 ${arena}[${bytes}];`);
  }

  /** The globals that some place names. */
  used(): Global[] {
    return this.kernel.globals.filter(({ id }) => this.addressed.has(id));
  }

  /** A variable's registers, or undefined if it is in memory. */
  registersOf(id: Id): Value | undefined {
    if (this.memories.has(id) || this.addressed.get(id) === true) return undefined;
    const { code } = this;
    const { globals, types } = symbolsOf(this.kernel);
    const [global, type] = [globals.get(id), types.get(id) as Type];
    return remembered(this.registers, id, () =>
      global?.space === 'constant'
        ? code.atEntry(() =>
            leavesOf(type).map(({ scalar }, index) => literal(code, scalar, nth(global.values, index))),
          )
        : allocate(code, type),
    );
  }

  /** The address of at least that many zero bytes, which nothing writes. */
  spare(bytes: number): Operand {
    const size = roundUp(bytes, widest);
    const name = `spare${size}`;
    const declaration = `.global .align ${widest} .b8 ${name}[${size}];`;
    if (!this.declarations.module.includes(declaration)) this.declarations.module.push(declaration);
    return this.code.atEntry(() => this.code.pure('b64', 'mov.u64', name));
  }

  memoryOf(id: Id): Addressed {
    return remembered(this.memories, id, () => this.declare(id));
  }

  private declare(id: Id): Pointer {
    const { globals, types } = symbolsOf(this.kernel);
    const [global, type] = [globals.get(id), types.get(id) as Type];
    if (global?.space !== 'constant') {
      const base = `local${id}`;
      this.declarations.entry.push(`  .local .align ${widest} .b8 ${base}[${paddedSize(type)}];`);
      return { type, address: { space: 'local', base, offset: 0, align: widest } };
    }
    // Not `.const`, which serves the lanes of a warp one address at a time.
    const [base, words] = [symbol(global.label ?? 'constant', `table${id}`), wordsOf(global)];
    this.declarations.module.push(`.global .align ${widest} .u32 ${base}[${words.length}] = {${words.join(', ')}};`);
    return { type, address: { space: 'global', base, offset: 0, align: widest, readOnly: true } };
  }

  private bind(binding: Binding, { value, address, extent }: Passing): void {
    if (!('type' in binding) || !this.addressed.has(binding.id)) return;
    const { code } = this;
    const { id, type, count } = binding;
    if (value !== undefined) this.memories.set(id, { type, address: parameterAddress(value) });
    if (address === undefined) return;
    const buffer = (slot?: Operand): Pointer => {
      const read = ({ name }: Parameter, bits: 32 | 64): Operand => {
        const base =
          slot === undefined
            ? name
            : code.pure('b64', 'mad.wide.u32', slot, `${bits / 8}`, code.pure('b64', 'mov.u64', name));
        return code.pure(`b${bits}`, `ld.param.u${bits}`, `[${base}]`);
      };
      return {
        type,
        address: {
          space: 'global',
          base: read(address, 64),
          offset: 0,
          align: widest,
          readOnly: isReadOnly(binding) && !this.startsEarly,
        },
        length: extent === undefined ? undefined : read(extent, 32),
      };
    };
    this.memories.set(
      id,
      count === undefined
        ? code.atEntry(buffer)
        : ({ operand }) => buffer(code.pure('b32', 'min.u32', operand, `${count - 1}`)),
    );
  }
}

const parameterAddress = ({ name, align }: Parameter, offset = 0): Address => ({
  space: 'param',
  base: name,
  offset,
  align,
});

/** A scalar inside a parameter. */
export const readParameter = (code: Code, parameter: Parameter, bits: 32 | 64, offset = 0): Operand =>
  code.atEntry(() => code.pure(`b${bits}`, `ld.param.u${bits}`, bracket(code, parameterAddress(parameter, offset))));
