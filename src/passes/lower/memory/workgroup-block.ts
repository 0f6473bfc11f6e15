/**
 * Keeps the workgroup memory that subgroup matrices use aligned. Vulkan gives workgroup memory no explicit layout, and
 * NVIDIA's driver packs it without padding, so one scalar beside a matrix's array can move that off its 16 bytes.
 * Variables come in the driver's order but members in ours, so all become members of one struct, those arrays first.
 */
import type { Kernel, Variable } from '../../../ir/kernel.js';
import type { Id } from '../../../ir/statement.js';
import { symbolsOf } from '../../../ir/analysis/symbols.js';
import { isAtomic, isScalar, isStruct, partCount, partType } from '../../../types/inspect.js';
import { byteSize, layoutOf } from '../../../types/layout.js';
import { array, type Field, type Type } from '../../../types/type.js';
import { rewrite } from '../../rewrite.js';
import { statementsWhere } from '../toolkit.js';

/** Vulkan wants each row or column of a matrix to start at a multiple of this many bytes. */
export const matrixAlignment = 16;

/** The bytes of a type's scalars alone. A driver may keep a bool in any size, so that has none. */
function packedSize(type: Type): number {
  if (isScalar(type) || isAtomic(type)) return type === 'bool' ? NaN : byteSize(type);
  if (isStruct(type)) return type.fields.reduce((sum, field) => sum + packedSize(field.type), 0);
  return (partCount(type) ?? 0) * packedSize(partType(type) as Type);
}

/** Whether every driver lays the type out as WGSL does, since it has no padding to drop. */
export const isDense = (type: Type): boolean => packedSize(type) === byteSize(type);

const variablesOf = (kernel: Kernel): Variable[] =>
  kernel.globals.filter((global): global is Variable => global.space === 'workgroup');

function holdingMatrices(kernel: Kernel): Variable[] {
  const roots = new Set(statementsWhere(kernel, (each) => 'stride' in each).map(({ place }) => place.root));
  return variablesOf(kernel).filter(({ id }) => roots.has(id));
}

/** Whether some order of the workgroup variables would misalign a matrix. */
export function needsWorkgroupBlock(kernel: Kernel): boolean {
  const variables = variablesOf(kernel);
  const isWhole = ({ type }: Variable): boolean => isDense(type) && byteSize(type) % matrixAlignment === 0;
  return variables.length > 1 && !variables.every(isWhole) && holdingMatrices(kernel).length > 0;
}

/** The variables that hold matrices must be dense, and async copies and tile products must have been lowered. */
export function lowerToWorkgroupBlock(kernel: Kernel): Kernel {
  if (!needsWorkgroupBlock(kernel)) return kernel;
  const first = holdingMatrices(kernel);
  const rest = variablesOf(kernel).filter((variable) => !first.includes(variable));
  const fields: Field[] = [];
  const members = new Map<Id, number>();
  for (const variable of [...first, ...rest.sort((a, b) => layoutOf(b.type).align - layoutOf(a.type).align)]) {
    const { id, type, label = 'shared' } = variable;
    members.set(id, fields.length);
    fields.push({ name: `${label}_${fields.length}`, type });
    const gap = first.includes(variable) ? -byteSize(type) & (matrixAlignment - 1) : 0;
    const padding = gap % 4 === 0 ? array('u32', gap / 4 || 1) : array('f16', gap / 2);
    if (gap > 0) fields.push({ name: `padding_${fields.length}`, type: padding });
  }
  const root = symbolsOf(kernel).nextId;
  const block: Variable = { id: root, space: 'workgroup', label: 'block', type: { kind: 'struct', fields } };
  const globals = [...kernel.globals.filter(({ id }) => !members.has(id)), block];
  return rewrite({ ...kernel, globals }, (statement, emit) => {
    const member = 'place' in statement ? members.get(statement.place.root) : undefined;
    if (member === undefined || !('place' in statement)) return undefined;
    emit.push({ ...statement, place: { root, path: [{ member }, ...statement.place.path] } });
    return null;
  });
}
