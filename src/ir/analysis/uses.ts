/** Where a kernel uses an array. */
import type { Kernel } from '../kernel.js';
import type { Id, Statement } from '../statement.js';
import { placesOf } from '../traversal/places.js';
import { holds } from '../traversal/walk.js';

export const namesRoot = (statement: Statement, root: Id): boolean =>
  placesOf(statement).some((place) => place.root === root);

/** Calls hide their accesses from an analysis of the entry point. */
export const isNamedInFunction = ({ functions }: Kernel, root: Id): boolean =>
  functions.some(({ body }) => holds(body, (statement) => namesRoot(statement, root)));

/** The positions of the statements of a list that access the array, at any depth, other than by a tile load. */
export const usesOf = (body: readonly Statement[], root: Id): number[] =>
  body.flatMap((statement, position) =>
    holds([statement], (inner) => inner.kind !== 'tileLoad' && namesRoot(inner, root)) ? [position] : [],
  );
