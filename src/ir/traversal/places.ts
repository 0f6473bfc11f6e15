/** Which memory statements name. Only analyses and passes ask, so a simple page never loads this. */
import type { Place, Statement } from '../statement.js';

/** The memory that a statement itself names. */
export const placesOf = (statement: Statement): Place[] =>
  statement.kind === 'tileProduct'
    ? [statement.left, statement.right].filter((factor) => typeof factor !== 'number')
    : statement.kind === 'copyAsync'
      ? [statement.to, statement.from]
      : statement.kind === 'tileLoad'
        ? [statement.to, statement.place]
        : 'place' in statement
          ? [statement.place]
          : [];
