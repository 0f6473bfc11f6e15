/** A way into memory, which read-only expressions and references share. */
import type { View } from '../../ir/statement.js';
import { isArray, isStruct, numericOf, partType, showType } from '../../types/inspect.js';
import type { Scalar, Type } from '../../types/type.js';
import type { Site } from '../site.js';
import { apply, constant, type Draft, type Term, termOf, type TermPlace, type TermStep } from '../term.js';

export interface Address {
  readonly place: TermPlace;
  readonly type: Type;
  /** For a pointer into an array, the index of its element 0. */
  readonly base?: Term;
  readonly view?: View;
}

export const addressOf = (root: Term): Address => ({ place: { root, path: [] }, type: root.type });

const extend = ({ place }: Address, step: TermStep): TermPlace => ({ root: place.root, path: [...place.path, step] });

function shifted({ base }: Address, index: unknown, at?: Site): Term {
  const term = termOf(index, 'u32', at);
  if (base === undefined) return term;
  return index === 0
    ? base
    : apply('add', [base, term.type === 'i32' ? apply('convert', [term], at, 'u32') : term], at);
}

/** The place of an element, ending in an `index` step even if the index is a literal. */
export const indexed = (address: Address, index: unknown, at?: Site): TermPlace =>
  extend(address, { index: shifted(address, index, at) });

export function elementAt(address: Address, index: unknown, at?: Site): Address {
  const { type, base } = address;
  const fixed = typeof index === 'number' && base === undefined && !(isArray(type) && type.length === undefined);
  return {
    place: fixed ? extend(address, { member: index }) : indexed(address, index, at),
    type: partType(type) ?? type,
  };
}

export function fieldIndex(type: Type, name: string): number {
  const index = isStruct(type) ? type.fields.findIndex((field) => field.name === name) : -1;
  if (index < 0) throw new TypeError(`${showType(type)} has no field "${name}".`);
  return index;
}

export function fieldAt(address: Address, name: string): Address {
  const index = fieldIndex(address.type, name);
  return { place: extend(address, { member: index }), type: partType(address.type, index) as Type };
}

export const wideAt = (address: Address, index: unknown, width: number, at: Site): Address => ({
  place: indexed(address, index, at),
  type: numericOf(partType(address.type) as Scalar, width),
  view: 'wide',
});

export function narrowAt(address: Address, view: 'u8' | 'u16', offset: unknown, at: Site): Address {
  const base = address.base && apply('mul', [address.base, constant('u32', 4)], at);
  return { place: indexed({ ...address, base }, offset, at), type: 'u32', view };
}

export const offsetBy = (address: Address, count: unknown, at: Site): Address => ({
  ...address,
  base: shifted(address, count, at),
});

export const loadOf = ({ place, type, view }: Address, at?: Site): Draft<'load'> => ({
  kind: 'load',
  type,
  at,
  place,
  view,
});

/** How many elements lie from the address to the end of its array. */
export function lengthAt({ place, type, base }: Address): Term {
  const whole: Term =
    isArray(type) && type.length !== undefined ? constant('u32', type.length) : { kind: 'length', type: 'u32', place };
  return base === undefined ? whole : apply('sub', [whole, apply('min', [base, whole])]);
}
