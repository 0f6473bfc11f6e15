/** Finds, preprocesses and parses the modules that a shader imports, each file once. */
import type { ModuleResolver, SrcModule, WeslAST } from 'wesl/core';
import type { SourceLocation } from '../../ir/statement.js';
import { range } from '../../types/inspect.js';
import { limits, type Positioned, Refusal, refuse } from '../refusal.js';
import { fileSegment } from '../syntax/imports.js';
import { parse } from '../syntax/parse.js';
import { type IncludeResolver, type ModuleText, offsetLocator } from '../syntax/preprocess.js';
import { withoutComments } from '../syntax/text.js';
import { delayLocals } from './scopes.js';

export interface LinkedModule {
  readonly file: string;
  readonly source: ModuleText;
  readonly tree: WeslAST;
  readonly locate: (where: Positioned) => SourceLocation;
}

type Found = ReturnType<IncludeResolver>;

/**
 * The linker resolves `super` by dropping segments of a module's path, and we do not know where in its package a file
 * lies. So each module's path is made up: a segment tells its module, and how many were dropped after it.
 */
const mostSupers = 16;
const pathOf = (module: number): string =>
  ['package', ...range(mostSupers + 1).map((step) => `${module}^${mostSupers - step}`)].join('::');

const isLiteral = (text: string): boolean => /^(-?[\d.][\w.+-]*|true|false|\w+(<[\w, ]+>)?\([-\w., ]*\))$/.test(text);

export class Modules implements ModuleResolver {
  readonly all: LinkedModule[] = [];
  private readonly byPath = new Map<string, WeslAST | undefined>();

  constructor(
    private readonly preprocess: (source: string, file: string) => ModuleText,
    private readonly include: IncludeResolver | undefined,
    private readonly rootText: string,
  ) {}

  get root(): LinkedModule {
    return this.all[0] as LinkedModule;
  }

  of(srcModule: SrcModule): LinkedModule {
    return this.all.find(({ tree }) => tree.srcModule === srcModule) as LinkedModule;
  }

  add(file: string, source: ModuleText): LinkedModule {
    const locate = offsetLocator(source);
    if (this.all.length > limits.includes)
      refuse(locate({ start: 0 }), `there are more than ${limits.includes} modules`);
    try {
      const { tree, fault } = parse(source.text, pathOf(this.all.length));
      if (fault !== undefined) throw fault;
      delayLocals(tree);
      return this.all[this.all.push({ file, source, tree, locate }) - 1] as LinkedModule;
    } catch (error) {
      throw error instanceof Refusal && 'start' in error.where
        ? new Refusal(error.message, locate(error.where))
        : error;
    }
  }

  resolveModule(path: string): WeslAST | undefined {
    if (!this.byPath.has(path))
      this.byPath.set(path, path === 'constants' ? this.constants() : this.load(this.find(path.split('::'))));
    return this.byPath.get(path);
  }

  /** WESL's module of values from the host, which are the macros. */
  private constants(): WeslAST {
    const { source, file } = this.root;
    const lines = [...source.macros.values].map(([name, value]) =>
      isLiteral(value) ? `const ${name} = ${value};` : '',
    );
    const locate = (): SourceLocation => ({ file, line: 1, column: 1 });
    return this.add('constants', { ...source, text: lines.join('\n'), locate }).tree;
  }

  /** A path as its author wrote it. */
  spell(path: readonly string[]): string {
    return path
      .join('::')
      .replace(/imported_file_(\d+)/, (_, index) => `"${this.root.source.importedFiles[Number(index)]?.[0]}"`);
  }

  private load(found: Found): WeslAST | undefined {
    const { root } = this;
    // The resolver may spell the root's path in another way than the caller did.
    const isRoot =
      found !== undefined &&
      found.file === this.include?.(root.file.replace(/^.*[\\/]/, ''), root.file)?.file &&
      found.text === this.rootText;
    const known = isRoot ? root : this.all.find(({ file }) => file === found?.file);
    return (known ?? (found && this.add(found.file, this.preprocess(found.text, found.file))))?.tree;
  }

  private firstOf(stems: readonly string[], from: string, suits?: (text: string) => boolean): Found {
    for (const name of stems.flatMap((stem) => [`${stem}.wesl`, `${stem}.wgsl`])) {
      const found = this.include?.(name, from);
      if (found !== undefined && suits?.(found.text) !== false) return found;
    }
    return undefined;
  }

  private find(segments: readonly string[]): Found {
    const isOwn = segments[0] === 'package';
    const names = segments.slice(Number(isOwn)).filter((segment) => !segment.includes('^'));
    const anchor = segments.findLast((segment) => segment.includes('^'));
    const [module = 0, supers = 0] = anchor?.split('^').map(Number) ?? [];
    const importer = this.all[module] as LinkedModule;
    const quoted = fileSegment.exec(names[0] ?? '');
    const [name, from] = (quoted && this.root.source.importedFiles[Number(quoted[1])]) ?? [];
    if (name !== undefined && from !== undefined)
      return this.include?.(name, from) ?? this.include?.(name, this.root.file);
    // One `super` is the folder that holds the importer.
    const stem = [...Array<string>(Math.max(0, supers - 1)).fill('..'), ...names].join('/');
    const inside = ['package', 'lib'].map((name) => (stem === '' ? name : `${stem}/${name}`));
    const found = this.firstOf(names.length === 0 ? inside : [stem, ...inside], importer.file);
    if (found !== undefined || anchor !== undefined) return found;
    // naga_oil's modules name themselves, and may lie anywhere.
    const claims = (text: string): boolean =>
      /^\s*#\s*define_import_path\s+(\S+)/m.exec(withoutComments(text).code)?.[1] === names.join('::');
    return this.firstOf(
      range(names.length).map((skipped) => names.slice(skipped).join('/')),
      importer.file,
      claims,
    );
  }
}
