/** How the parts of the checker refuse: a rule throws a `Refusal`, and the nearest `attempt` makes it a finding. */
import { sameType, showType } from '../../types/inspect.js';
import type { Type } from '../../types/type.js';
import type { Finding } from '../finding.js';
import type { Declared } from '../kernel.js';
import type { SourceLocation } from '../statement.js';

/** Not an `Error`: it never leaves the checker, and a stack trace would be wasted. */
class Refusal {
  constructor(
    readonly message: string,
    readonly details?: Partial<Finding>,
  ) {}
}

export function refuse(message: string, details?: Partial<Finding>): never {
  throw new Refusal(message, details);
}

/** Later findings mostly follow from earlier ones. */
const mostFindings = 20;

/** Records what a rule threw. */
export function record(findings: Finding[], thrown: unknown, at: SourceLocation | undefined): void {
  if (!(thrown instanceof Refusal)) throw thrown;
  const { message, details } = thrown;
  const isNew = (): boolean => findings.every((earlier) => earlier.message !== message || earlier.at !== at);
  if (findings.length < mostFindings && isNew())
    findings.push({ kind: 'invalid', message, ...(at !== undefined && { at }), ...details });
}

export function attempt(findings: Finding[], at: SourceLocation | undefined, rule: () => void): void {
  try {
    rule();
  } catch (thrown) {
    record(findings, thrown, at);
  }
}

export function expectType(what: string, actual: Type, ...allowed: Type[]): void {
  if (!allowed.some((type) => sameType(type, actual)))
    refuse(`${what} must be ${allowed.map(showType).join(' or ')}, not ${showType(actual)}`);
}

export function expectCount(what: string, count: number, least: number, most: number): void {
  if (!Number.isInteger(count) || count < least || count > most)
    refuse(`${what} must be a whole number from ${least} to ${most}, not ${count}`);
}

/** What messages call a declaration. */
export const nameOf = (declared: Declared & { readonly name?: string }, fallback: string): string => {
  const name = declared.name ?? declared.label;
  return name === undefined ? fallback : `'${name}'`;
};
