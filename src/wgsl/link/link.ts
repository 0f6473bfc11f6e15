/**
 * Links WESL into WGSL. `wesl` binds the names, and the text is cut from the modules here, so that it stays as it was
 * written and every position maps back to its file. The root module is kept whole, and of the others what it uses.
 */
import type { AbstractElem, AttributeElem, BindResults, Conditions, DeclIdent } from 'wesl/core';
import { bindIdents, filterValidElements } from 'wesl/core';
import { cached } from '../../ir/cached.js';
import type { SourceLocation } from '../../ir/statement.js';
import { refuse } from '../refusal.js';
import { nodesIn } from '../syntax/parse.js';
import type { Preprocessed } from '../syntax/preprocess.js';
import { blank, lastAtMost, lineStarts, withoutComments } from '../syntax/text.js';
import type { LinkedModule, Modules } from './modules.js';

interface Span {
  readonly start: number;
  readonly end: number;
}

/** Without a `text`, the span is blanked. */
type Edit = Span & { readonly text?: string };

/** A declaration or a directive that goes into the result. */
interface Part {
  readonly module: LinkedModule;
  readonly node: AbstractElem & Span;
}

const conditionsOn = (node: object): AttributeElem[] =>
  ((node as { readonly attributes?: AttributeElem[] }).attributes ?? []).filter(({ attribute: { kind } }) =>
    ['@if', '@elif', '@else'].includes(kind),
  );

const spanOf = (node: Span & { readonly attributes?: readonly Span[] }): Span => ({
  start: Math.min(node.start, node.attributes?.[0]?.start ?? Infinity),
  end: node.end,
});

/** Takes out the imports, the conditions, and whatever is under one that is false, with its comma or semicolon. */
function pruning({ tree, source }: LinkedModule, conditions: Conditions): Edit[] {
  const { code } = withoutComments(source.text);
  const separator = /\s*[,;]/y;
  const whole = (node: Span): Edit => {
    separator.lastIndex = node.end;
    const isEnded = code[node.end - 1] === ';' || !separator.test(code);
    return { start: spanOf(node).start, end: isEnded ? node.end : separator.lastIndex };
  };
  const lists = nodesIn(tree.moduleElem).flatMap((node) =>
    Object.values(node).filter(Array.isArray),
  ) as Part['node'][][];
  return [...new Set([tree.moduleElem.decls as Part['node'][], ...lists])].flatMap((list) => {
    const nodes = list.filter((node) => typeof node === 'object');
    const kept = new Set(filterValidElements(nodes, conditions));
    return nodes.flatMap((node): Edit[] =>
      kept.has(node) && node.kind !== 'import' ? conditionsOn(node) : [whole(node)],
    );
  });
}

/** A name stays unless it would then mean something else, once all the modules share one scope. */
function renaming(
  modules: Modules,
  { bindings, decls }: BindResults,
  parts: readonly Part[],
): Map<LinkedModule, Edit[]> {
  const declared = parts.flatMap(({ node }) => nodesIn(node)).filter((node) => node.kind === 'decl');
  const references = [...bindings.refersTo];
  const spelt = new Set(
    [...declared.map(({ ident }) => ident), ...bindings.refersTo.keys()].map((each) => each.originalName),
  );
  const names = new Map<DeclIdent, string>();
  const renew = (ident: DeclIdent): void => {
    let count = 1;
    while (spelt.has(`${ident.originalName}_${count}`)) count++;
    spelt.add(names.set(ident, `${ident.originalName}_${count}`).get(ident) as string);
  };
  const taken = new Set(references.flatMap(([{ originalName }, target]) => (target === 'std' ? [originalName] : [])));
  // The root's scope is the first that was met.
  const [rootDecls = []] = bindings.rootDecls.values();
  const globals = new Set([...rootDecls.filter(({ declElem }) => declElem !== undefined), ...decls]);
  const owners = new Map<string, DeclIdent>();
  for (const ident of globals) {
    const owner = owners.get(ident.originalName) ?? ident;
    owners.set(ident.originalName, owner);
    // Two of one name in one module are the reader's to refuse.
    if (taken.has(ident.originalName) || owner.srcModule !== ident.srcModule) renew(ident);
  }
  // A local could hide a global that was written with a path or an alias.
  const respelt = new Set(
    references.flatMap(([{ originalName }, target]) =>
      target !== 'std' && target.originalName !== originalName && !names.has(target) ? [target.originalName] : [],
    ),
  );
  for (const { ident } of declared) if (!globals.has(ident) && respelt.has(ident.originalName)) renew(ident);

  const edits = new Map(modules.all.map((module) => [module, [] as Edit[]]));
  const rename = (
    { srcModule, start, end }: (typeof declared)[number] | (typeof references)[number][0]['refIdentElem'],
    ident: DeclIdent,
  ): void => void edits.get(modules.of(srcModule))?.push({ start, end, text: names.get(ident) ?? ident.originalName });
  for (const node of declared) rename(node, node.ident);
  for (const [{ refIdentElem }, target] of references) if (target !== 'std') rename(refIdentElem, target);
  return edits;
}

const startsOf = cached((edits: readonly Edit[]): number[] => edits.map(({ start }) => start));

/** The linked text, put together from spans of the modules. */
class Writer {
  text = '';
  private readonly starts: number[] = [];
  private readonly origins: { readonly module: LinkedModule; readonly start: number }[] = [];

  /** `edits` are in order, the outermost first. */
  copy(module: LinkedModule, { start, end }: Span, edits: readonly Edit[]): void {
    const { text } = module.source;
    const starts = startsOf(edits);
    let copied = start;
    for (let index = lastAtMost(starts, start - 1) + 1; (starts[index] ?? end) < end; index++) {
      const edit = edits[index] as Edit;
      if (edit.start < copied) continue;
      this.put(module, copied, text.slice(copied, edit.start));
      this.put(module, edit.start, edit.text ?? blank(text.slice(edit.start, edit.end)));
      copied = edit.end;
    }
    this.put(module, copied, `${text.slice(copied, end)}\n`);
  }

  locate(offset: number): SourceLocation {
    const index = Math.max(0, lastAtMost(this.starts, offset));
    const { module, start } = this.origins[index] as Writer['origins'][number];
    return module.locate({ start: start + offset - (this.starts[index] ?? 0) });
  }

  private put(module: LinkedModule, start: number, text: string): void {
    this.starts.push(this.text.length);
    this.origins.push({ module, start });
    this.text += text;
  }
}

/**
 * `wesl` brings in a module's `const_assert`s without binding their names. So each is given to it again, as what a
 * made-up declaration of the root depends on, until no more come.
 */
function bind(modules: Modules, conditions: Conditions): BindResults {
  const { tree } = modules.root;
  const standIns = new Map<AbstractElem, DeclIdent>();
  for (;;) {
    const known = standIns.size;
    const rootScope = { ...tree.rootScope, contents: [...tree.rootScope.contents, ...standIns.values()] };
    const bound = bindIdents({
      rootAst: { ...tree, rootScope },
      resolver: modules,
      conditions,
      accumulateUnbound: true,
    });
    for (const { srcModule, elem } of bound.newStatements) {
      if (elem.kind !== 'assert') continue;
      const parent = modules.of(srcModule).tree.rootScope;
      const contents = nodesIn(elem).flatMap((node) =>
        node.kind === 'ref' ? [node.ident] : node.kind === 'type' ? [node.name] : [],
      );
      const dependentScope = { kind: 'scope', id: -1, parent, contents } as const;
      standIns.set(elem, {
        kind: 'decl',
        originalName: '',
        isGlobal: true,
        srcModule,
        containingScope: parent,
        dependentScope,
      });
    }
    if (standIns.size === known) return bound;
  }
}

/** A condition holds if a macro of its name is defined, as anything but 0 or false. */
export function link(modules: Modules): Preprocessed {
  const { root } = modules;
  const { macros } = root.source;
  const holds = (name: string): boolean => macros.has(name) && !['0', 'false'].includes(macros.values.get(name) ?? '');
  const conditions = new Proxy<Conditions>({}, { get: (_, name) => holds(String(name)) });
  const bound = bind(modules, conditions);
  // A plain name that is unknown to `wesl` may be known to the reader.
  const missing = bound.unbound?.find(({ path }) => path.length > 1);
  if (missing !== undefined)
    refuse(modules.of(missing.srcModule).locate(missing), `cannot find ${modules.spell(missing.path)} to import`);

  const imported = [
    ...bound.newStatements.map(({ srcModule, elem }) => ({ srcModule, node: elem })),
    ...bound.decls.map(({ srcModule, declElem }) => ({ srcModule, node: declElem })),
  ].map(({ srcModule, node }): Part => ({ module: modules.of(srcModule), node: node as Part['node'] }));
  const own = root.tree.moduleElem.decls.map((node): Part => ({ module: root, node: node as Part['node'] }));
  const edits = renaming(modules, bound, [...own, ...imported]);
  for (const [module, renames] of edits)
    edits.set(
      module,
      [...pruning(module, conditions), ...renames].sort((a, b) => a.start - b.start || b.end - a.end),
    );
  for (const { module, node } of imported)
    if (module.file === 'constants' && node.kind === 'const') macros.consulted.add(node.name.decl.ident.originalName);

  const writer = new Writer();
  const copy = ({ module, node }: Part): void => writer.copy(module, spanOf(node), edits.get(module) ?? []);
  const others = imported.filter(({ module }) => module !== root);
  others.filter(({ node }) => node.kind === 'directive').forEach(copy);
  writer.copy(root, { start: 0, end: root.source.text.length }, edits.get(root) ?? []);
  others.filter(({ node }) => node.kind !== 'directive').forEach(copy);
  const starts = lineStarts(writer.text);
  return { text: writer.text, macros, locate: (line, column) => writer.locate((starts[line - 1] ?? 0) + column - 1) };
}
