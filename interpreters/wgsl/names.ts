/** Turns labels, which may be any string, into distinct WGSL identifiers that hide nothing that the printer uses. */
import { signatures } from '../../src/ir/operations/operators.js';

const keywords =
  'alias break case const const_assert continue continuing default diagnostic discard else enable false fn for if ' +
  'let loop override requires return struct switch true var while';

const reservedWords =
  'NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become binding_array ' +
  'cast catch class co_await co_return co_yield coherent column_major common compile compile_fragment concept ' +
  'const_cast consteval constexpr constinit crate debugger decltype delete demote demote_to_helper do dynamic_cast ' +
  'enum explicit export extends extern external fallthrough filter final finally friend from fxgroup get goto ' +
  'groupshared highp impl implements import inline instanceof interface layout lowp macro macro_rules match mediump ' +
  'meta mod module move mut mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent ' +
  'noperspective null nullptr of operator package packoffset partition pass patch pixelfragment precise precision ' +
  'premerge priv protected pub public readonly ref regardless register reinterpret_cast require resource restrict ' +
  'self set shared sizeof smooth snorm static static_assert static_cast std subroutine super target template this ' +
  'thread_local throw trait try type typedef typeid typename typeof union unless unorm unsafe unsized use using ' +
  'varying virtual volatile wgsl where with writeonly yield';

const predeclared =
  'array arrayLength bool col_major frexp function main modf private ptr read read_write row_major sampler storage ' +
  'storageBarrier uniform write';

const forbidden = new Set([...`${keywords} ${reservedWords} ${predeclared}`.split(' '), ...Object.keys(signatures)]);

/** Families of predeclared names: builtin functions, types and texel formats. */
const forbiddenFamilies =
  /^((atomic|quad|subgroup|texture|workgroup)([A-Z]\w*)?|(texture|subgroup_matrix)_\w+|[fiu]\d+|(vec\d|mat\dx\d)[fhiu]?|(r|rg|rgba)\d+[a-z]+)$/;

const isForbidden = (name: string): boolean => forbidden.has(name) || forbiddenFamilies.test(name);

export class Names {
  readonly #taken = new Set<string>();
  readonly #counts = new Map<string, number>();

  /** A name not in use, as near to `label` as it can be. With nothing usable there, it is `fallback` and a number. */
  fresh(label: string | undefined, fallback: string): string {
    const letters = label?.normalize('NFKD').replace(/\p{M}/gu, '').slice(0, 48);
    const word = letters?.replace(/[^A-Za-z0-9]+/g, '_').replace(/^[_\d]+|_$/g, '') ?? '';
    const stem = word === '' ? fallback : word;
    let name = word === '' ? '' : isForbidden(word) ? `my_${word}` : word;
    while (name === '' || this.#taken.has(name)) {
      const count = (this.#counts.get(stem) ?? (word === '' ? 0 : 1)) + 1;
      this.#counts.set(stem, count);
      name = word === '' ? `${stem}${count}` : `${stem}_${count}`;
      if (isForbidden(name)) name = `my_${name}`;
    }
    this.#taken.add(name);
    return name;
  }

  isFree(name: string): boolean {
    return !this.#taken.has(name);
  }

  /** Frees names whose scope has ended. */
  release(names: readonly string[]): void {
    for (const name of names) this.#taken.delete(name);
  }
}
