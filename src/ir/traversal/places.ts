/** Which memory statements name. Only analyses and passes ask, so a simple page never loads this. */
import type { Place, Statement } from '../statement.js';

/** The memory that a statement itself names. */
export function placesOf(statement: Statement): Place[] {
  const { kind } = statement;
  if (kind === 'tileProduct') return [statement.left, statement.right].filter((factor) => typeof factor !== 'number');
  if (kind === 'copyAsync') return [statement.to, statement.from];
  if (kind === 'tileLoad') return [statement.to, statement.place];
  return 'place' in statement ? [statement.place] : [];
}
