/** WGSL text to a `WgslSource`: preprocess, link, parse, read the entry point, look the rest over for faults, and check. */
import { either as E } from 'fp-ts';
import type { FnElem } from 'wesl/core';
import { faultsOf } from '../ir/check/index.js';
import type { WgslSource } from '../ir/source.js';
import type { Finding } from '../ir/finding.js';
import { type BindingSlot, bindingsOf, type Kernel } from '../ir/kernel.js';
import type { SourceLocation } from '../ir/statement.js';
import { isScalar } from '../types/inspect.js';
import { moduleContext } from './context.js';
import { Declarations, declaredName, isDeclaration, overrideKey } from './declarations/declarations.js';
import { readEntry } from './declarations/entry.js';
import { functionName, stageOf } from './declarations/functions.js';
import { guessLayout, resourcesOf, slotFor } from './declarations/layout.js';
import type { Macros } from './syntax/macros.js';
import { parse, type Syntax } from './syntax/parse.js';
import { isWesl } from './syntax/imports.js';
import { link } from './link/link.js';
import { Modules } from './link/modules.js';
import { checkAccess, checkDirectives, withExtensions } from './declarations/extensions.js';
import { type IncludeResolver, offsetLocator, preprocessor, type Preprocessed } from './syntax/preprocess.js';
import { attempt, orRefusal, type Positioned, Refusal, refuse } from './refusal.js';
import { assertConstant } from './statements.js';
import { withoutComments } from './syntax/text.js';

/** How to read a shader. */
export interface ReadWgslOptions {
  /** Its name in messages, and the `from` of its includes. */
  readonly file?: string;
  /** The compute entry point. By default the only one, or else `main`. */
  readonly entry?: string;
  /** Values for `override` declarations, by name or by `@id`. */
  readonly constants?: Readonly<Record<string, number | boolean>>;
  /** Macros, as `-D` gives them. `true` is 1, and `false` leaves one undefined. They win over the shader's `#define`. */
  readonly defines?: Readonly<Record<string, string | number | boolean>>;
  /** Finds the files of `#include` and of imports. Without it, they are refused. */
  readonly include?: IncludeResolver;
  /** Says that its workgroups wait for earlier ones, as a kernel's option does. It then needs `forwardProgress`. */
  readonly waitsOnWorkgroups?: boolean;
}

/** A source, with what the command line needs to know of its names. */
export interface Shader {
  readonly source: WgslSource;
  /** Absent if preprocessing failed. WebGPU cannot run the text then either. */
  readonly macros?: Macros;
  /** Whether it has no syntax error, so that all of its names are known. */
  readonly isParsed: boolean;
  /** The names of its overrides, and the ids of those that have one. */
  readonly overrides: readonly string[];
  readonly entries: readonly string[];
  /** Every resource that it declares, used or not, whose type could be read. */
  readonly resources: () => readonly BindingSlot[];
  /** The value of a scalar `const` or `override` at module scope. */
  readonly valueOf: (name: string) => number | undefined;
  /** Whether the override of this name or id is an integer. */
  readonly takesInteger: (key: string) => boolean;
}

type Expanded = Preprocessed & { readonly locateOffset: (where: Positioned) => SourceLocation };

const start: Positioned = { start: 0 };
const unnamed = 'shader.wgsl';

const entriesOf = ({ byName }: Declarations): FnElem[] =>
  [...byName.values()].filter((node): node is FnElem => node.kind === 'fn' && stageOf(node) === 'compute');

function entryOf(declarations: Declarations, wanted: string | undefined): FnElem {
  const entries = entriesOf(declarations);
  const found =
    wanted === undefined && entries.length === 1
      ? entries[0]
      : entries.find((node) => functionName(node) === (wanted ?? 'main'));
  if (found !== undefined) return found;
  if (entries.length === 0) refuse(start, 'there is no @compute entry point');
  const problem =
    wanted === undefined ? 'an entry point must be chosen' : `there is no compute entry point '${wanted}'`;
  return refuse(entries[0] ?? start, `${problem}: the shader has ${entries.map(functionName).join(', ')}`);
}

/** WGSL refuses a shader for a fault anywhere in it. What is merely beyond this reader matters only where it is used. */
function inspectTheRest(declarations: Declarations, entry: FnElem): void {
  const { functions } = declarations;
  for (const node of declarations.byName.values())
    try {
      if (node.kind !== 'fn') declarations.meaningOf(node);
      else if (node !== entry && !functions.hasRead(node) && (stageOf(node) ?? 'compute') === 'compute')
        functions.standalone(node, true);
    } catch (error) {
      if (!(error instanceof Refusal && error.onlyIfUsed)) throw error;
    }
}

/** Refuses a syntax error, a failed `const_assert`, a name that is declared twice, and what is not WGSL. */
export function checkModule(syntax: Syntax, declarations: Declarations): void {
  checkDirectives(syntax);
  if (syntax.fault !== undefined) throw syntax.fault;
  for (const node of syntax.declarations)
    if (node.kind === 'assert') assertConstant(moduleContext(declarations.module), node.expression);
    else if (!isDeclaration(node)) {
      if (node.kind !== 'directive') refuse('start' in node ? node : start, 'this is not WGSL');
    } else if (declarations.byName.get(declaredName(node)) !== node)
      refuse(node.name, `'${declaredName(node)}' is declared twice`);
}

function readKernel(syntax: Syntax, declarations: Declarations, wanted: string | undefined): Kernel {
  checkModule(syntax, declarations);
  const entry = entryOf(declarations, wanted);
  const kernel = readEntry(declarations, entry);
  inspectTheRest(declarations, entry);
  checkAccess(kernel);
  return kernel;
}

/** Runs a step, with its refusal as a finding. */
function tried<A>(step: () => A, locate: (where: Positioned) => SourceLocation): E.Either<readonly Finding[], A> {
  const result = orRefusal(step);
  if (!(result instanceof Refusal)) return E.right(result);
  const { message, where, kind } = result;
  return E.left([{ kind, message, at: 'start' in where ? locate(where) : where }]);
}

function checked(kernel: Kernel): E.Either<readonly Finding[], Kernel> {
  const faults = faultsOf(kernel);
  return faults.length === 0 ? E.right(kernel) : E.left(faults);
}

export const constantsOf = ({ constants = {} }: ReadWgslOptions): Map<string, number> =>
  new Map(Object.entries(constants).map(([key, value]) => [key, Number(value)]));

/** The text after its macros, includes and imports, and the way back from an offset in it to the user's file. */
export function expand(original: string, { file = unnamed, defines = {}, include }: ReadWgslOptions): Expanded {
  const macros = Object.entries(defines)
    .filter(([, value]) => value !== false)
    .map(([key, value]) => [key, value === true ? '1' : String(value)] as const);
  const preprocess = preprocessor(file, new Map(macros), include);
  const root = preprocess(original, file);
  const modules = new Modules(preprocess, include, original);
  if (isWesl(withoutComments(root.text).code)) modules.add(file, root);
  const linked = modules.all.length === 0 ? root : link(modules);
  return { ...linked, locateOffset: offsetLocator(linked) };
}

/** What WebGPU calls each override, by its name and by its id. */
function overrideKeys({ byName, module }: Declarations): Map<string, string> {
  const keys = new Map<string, string>();
  for (const node of byName.values()) {
    if (node.kind !== 'override') continue;
    const key = attempt(() => overrideKey(moduleContext(module), node)) ?? declaredName(node);
    keys.set(declaredName(node), key).set(key, key);
  }
  return keys;
}

/** Refuses a value for an override that the text does not have. */
export function checkConstants(given: ReadonlyMap<string, number>, names: Declarations): void {
  const keys = overrideKeys(names);
  const stray = [...given.keys()].find((key) => !keys.has(key));
  if (stray !== undefined) refuse(start, `a constant is given for '${stray}', but the shader has no such override`);
}

export function readShader(original: string, options: ReadWgslOptions = {}): Shader {
  const { file: name = unnamed } = options;
  const given = constantsOf(options);
  const unread = { name, entry: options.entry ?? 'main', constants: Object.fromEntries(given) };
  const nameless = {
    isParsed: false,
    overrides: [],
    entries: [],
    resources: () => [],
    valueOf: () => undefined,
    takesInteger: () => false,
  };

  const unmapped = (line: number, column: number): SourceLocation => ({ file: name, line, column });
  const preprocessed = tried(
    () => expand(original, options),
    () => unmapped(1, 1),
  );
  if (E.isLeft(preprocessed))
    return { source: { ...unread, text: original, reading: preprocessed, locate: unmapped }, ...nameless };

  const { text, locate, locateOffset, macros } = preprocessed.right;
  const syntax = tried(() => parse(text), locateOffset);
  if (E.isLeft(syntax)) return { source: { ...unread, text, reading: syntax, locate }, macros, ...nameless };

  const declare = (): Declarations => new Declarations(syntax.right, locateOffset, given);
  // A reading that fails may have spent its budget, so questions about names go to declarations of their own.
  const names = declare();
  const [keys, declarations] = [overrideKeys(names), declare()];
  const read = tried(() => {
    if (syntax.right.fault === undefined) checkConstants(given, names);
    const kernel = withExtensions(syntax.right, () => readKernel(syntax.right, declarations, options.entry));
    return options.waitsOnWorkgroups === true ? { ...kernel, waitsOnWorkgroups: true as const } : kernel;
  }, locateOffset);
  const entry = attempt(() => entryOf(names, options.entry));
  const bindings = E.isRight(read) ? bindingsOf(read.right) : guessLayout(names, entry);
  const used = new Set(bindings?.map((binding) => binding.name));
  const unused = resourcesOf(names)
    .map(declaredName)
    .filter((resource) => !used.has(resource));
  const source: WgslSource = {
    name,
    text,
    entry: entry === undefined ? unread.entry : functionName(entry),
    constants: Object.fromEntries([...given].map(([key, value]) => [keys.get(key) ?? key, value])),
    reading: E.flatMap(read, checked),
    ...(bindings === undefined ? {} : { bindings, unused }),
    ...(E.isRight(read) && declarations.module.unportable.size > 0 ? { runsAsPrinted: true } : {}),
    locate,
  };
  const resources = (): BindingSlot[] => resourcesOf(names).flatMap((node) => slotFor(names, node) ?? []);
  const takesInteger = (key: string): boolean =>
    [...keys].some(([constant, its]) => {
      const meaning = its === keys.get(key) ? attempt(() => names.module.resolve(constant, start)) : undefined;
      return meaning?.kind === 'known' && (meaning.type === 'i32' || meaning.type === 'u32');
    });
  const valueOf = (constant: string): number | undefined => {
    const meaning = attempt(() => names.module.resolve(constant, start));
    return meaning?.kind === 'known' && isScalar(meaning.type) ? Number(meaning.scalars[0]) : undefined;
  };
  return {
    source,
    macros,
    isParsed: syntax.right.fault === undefined,
    entries: attempt(() => entriesOf(names).map(functionName)) ?? [],
    overrides: [...keys.keys()],
    resources,
    valueOf,
    takesInteger,
  };
}

/**
 * Reads a WGSL compute shader, after a C-like preprocessor, into a source that can be dispatched like a kernel.
 * WebGPU runs the shader's own text, and every other back end runs the `reading`. It never throws on bad text:
 * the `reading` is then findings, with the file, line and column in the original.
 */
export const readWgsl = (text: string, options: ReadWgslOptions = {}): WgslSource => readShader(text, options).source;
