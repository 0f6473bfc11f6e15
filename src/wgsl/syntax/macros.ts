/** Macros without parameters: their table, their expansion, and the conditions of `#if`. */
import { either as E } from 'fp-ts';
import type { SourceLocation } from '../../ir/statement.js';
import { evaluateFormula } from '../expressions/formula.js';
import { limits, refuse } from '../refusal.js';
import { identifier, word } from './text.js';

const words = new RegExp(word, 'gu');
const wordOrBraced = new RegExp(String.raw`#\{(${identifier})\}|${word}`, 'gu');
const definedOrWord = new RegExp(String.raw`defined(?:\s*\(\s*(${identifier})\s*\)|\s+(${identifier}))|${word}`, 'gu');

/** A macro's name in a line, and what it becomes. */
export interface Expansion {
  readonly start: number;
  readonly name: string;
  readonly text: string;
}

export class Macros {
  readonly values: Map<string, string>;
  /** Every name that the shader tests, expands or defines: a define outside this set changes nothing. */
  readonly consulted = new Set<string>();
  private expanded = 0;

  /** The `given` macros win over `#define` and `#undef`, so that a shader's own value is a default. */
  constructor(private readonly given: ReadonlyMap<string, string>) {
    this.values = new Map(given);
  }

  set(name: string, value: string | undefined): void {
    this.consulted.add(name);
    if (this.given.has(name)) return;
    if (value === undefined) this.values.delete(name);
    else this.values.set(name, value);
  }

  has(name: string): boolean {
    this.consulted.add(name);
    return this.values.has(name);
  }

  /** As in C, a macro's name stands for itself inside its own expansion. */
  private expand(name: string, at: SourceLocation, active: readonly string[] = []): string {
    const value = this.values.get(name);
    if (value === undefined || active.includes(name)) return name;
    this.consulted.add(name);
    if (active.length === limits.macroDepth) refuse(at, `macros nest more than ${limits.macroDepth} deep`);
    this.expanded += value.length + 1;
    if (this.expanded > limits.characters) refuse(at, `macros expand to more than ${limits.characters} characters`);
    const inner = [...active, name];
    return value.replace(words, (part) => this.expand(part, at, inner));
  }

  expansionsIn(code: string, at: SourceLocation): Expansion[] {
    const expansions: Expansion[] = [];
    if (this.values.size === 0 && !code.includes('#{')) return expansions;
    for (const { 0: name, 1: braced, index: start } of code.matchAll(wordOrBraced)) {
      const [macro, where] = [braced ?? name, { ...at, column: start + 1 }];
      if (this.values.has(macro)) expansions.push({ start, name, text: this.expand(macro, where) });
      else if (braced !== undefined) refuse(where, `${name} has no value: is a define missing?`);
    }
    return expansions;
  }

  /** A name that is no macro counts as 0, and a macro with no value as 1. */
  holds(condition: string, at: SourceLocation): boolean {
    const formula = condition.replace(definedOrWord, (name, bracketed?: string, bare?: string) => {
      const tested = bracketed ?? bare;
      if (tested !== undefined) return this.has(tested) ? ' 1 ' : ' 0 ';
      const text = this.has(name) ? this.expand(name, at) : name;
      return text === '' ? '1' : text;
    });
    const value = evaluateFormula(formula, {
      integers: true,
      valueOf: (name) => (name === 'defined' ? "expected a name after 'defined'" : 0),
    });
    return E.isRight(value) ? value.right !== 0 : refuse(at, `cannot evaluate the condition: ${value.left}`);
  }
}
