/** Which invocation this is. */
import { type BuiltinName, builtinTypes } from '../../ir/operations/effects.js';
import type { Exp } from './exp-types.js';
import { expOf } from './exp.js';
import { TeamSite } from '../site.js';
import { apply, termOf } from '../term.js';

const builtin = <N extends BuiltinName>(name: N): Exp<(typeof builtinTypes)[N]> =>
  expOf({ kind: 'builtin', type: builtinTypes[name], name });

/** The invocation's place in the whole grid. */
export const globalId: Exp<'vec3<u32>'> = /* @__PURE__ */ builtin('globalId');
/** The invocation's place in its workgroup. */
export const localId: Exp<'vec3<u32>'> = /* @__PURE__ */ builtin('localId');
/** `localId` as one number, x varying fastest. */
export const localIndex: Exp<'u32'> = /* @__PURE__ */ builtin('localIndex');
/** The workgroup's place in the grid. */
export const workgroupId: Exp<'vec3<u32>'> = /* @__PURE__ */ builtin('workgroupId');
/** How many workgroups the dispatch has along each axis. */
export const workgroupCount: Exp<'vec3<u32>'> = /* @__PURE__ */ builtin('workgroupCount');
/** The invocation's place in its subgroup. Nothing ties it to `localIndex`. */
export const laneId: Exp<'u32'> = /* @__PURE__ */ builtin('laneId');
/** The subgroup's place in its workgroup. */
export const subgroupId: Exp<'u32'> = /* @__PURE__ */ builtin('subgroupId');
/** A power of two, up to 128. It is not always 32. */
export const subgroupSize: Exp<'u32'> = /* @__PURE__ */ builtin('subgroupSize');
/** How many subgroups the workgroup has. */
export const subgroupCount: Exp<'u32'> = /* @__PURE__ */ builtin('subgroupCount');

/** Splits each subgroup into teams of `width` lanes: which team this invocation is in, and which lane of it. */
export const splitSubgroup = (width: number): { readonly team: Exp<'u32'>; readonly lane: Exp<'u32'> } => {
  const at = new TeamSite(splitSubgroup, width);
  const part = (op: 'div' | 'rem'): Exp<'u32'> => expOf(apply(op, [laneId.term, termOf(width, 'u32', at)], at));
  return { team: part('div'), lane: part('rem') };
};
