/**
 * When two findings are one fault. Libraries make shaders from templates, so text is compared in outline: without its
 * comments, spacing and numbers. Baselines hold ids, so how they are made must never change.
 */
import type { Finding } from '../../src/ir/finding.js';
import type { SourceLocation } from '../../src/ir/statement.js';
import { lineStarts } from '../../src/wgsl/syntax/text.js';
import type { ShaderText } from '../capture/capture.js';
import { hashOf } from '../capture/hash.js';

export const outlineOf = (code: string): string =>
  code.replace(/\/\/.*|\/\*[^]*?\*\/|\s+/g, '').replace(/\d+(\.\d*)?(e[-+]?\d+)?/g, '0');

/** A line of a shader that was made with no line breaks is cut to this. */
const longestExcerpt = 160;

export interface Identity {
  readonly id: string;
  /** The same for the same fault in another shader of the same label, whose other functions may differ. */
  readonly alias: string | undefined;
  readonly code: readonly string[];
}

export function identityOf({ kind, at, related, buffer, message }: Finding, { code, label }: ShaderText): Identity {
  const starts = lineStarts(code);
  const places = [at, related].filter((place): place is SourceLocation => place !== undefined && place.line > 0);
  const offsets = places.map(({ line, column }) => (starts[line - 1] ?? 0) + column - 1);
  const excerpts = places.map(({ line, column }) => {
    const text = code.slice(starts[line - 1], starts[line]);
    return (text.trim().length > longestExcerpt ? text.slice(column - 1, column - 1 + longestExcerpt) : text).trim();
  });
  // A race has two ends. A bad value is one fault where it begins, wherever it goes.
  const causes = kind === 'race' ? offsets.toSorted((a, b) => a - b) : offsets.slice(-1);
  const functions = Array.from(code.matchAll(/\bfn\s/g), ({ index }) => index);
  const inFunction = (offset: number): string[] => {
    const [start, end] = [functions.findLast((each) => each <= offset), functions.find((each) => each > offset)];
    return [outlineOf(code.slice(start, end)), outlineOf(code.slice(start, offset))];
  };
  const fault = [kind, buffer, kind === 'mismatch' && message.startsWith('the device')];
  return {
    id: hashOf(
      JSON.stringify([fault, outlineOf(code), causes.map((offset) => outlineOf(code.slice(0, offset)).length)]),
    ),
    alias: label === '' ? undefined : hashOf(JSON.stringify([fault, label, causes.map(inFunction)])),
    code: excerpts,
  };
}
