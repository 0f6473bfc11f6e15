/**
 * What the host must know to encode a tensor map: a matrix whose start, extents and strides it can work out from a
 * dispatch's uniforms, and the box that one bulk copy moves.
 */
import { symbolsOf } from '../../../src/ir/analysis/symbols.js';
import { bindingsOf, type Kernel } from '../../../src/ir/kernel.js';
import { meaningOf, type Primitive } from '../../../src/ir/meaning/primitives.js';
import type { TileSides } from '../../../src/ir/operations/tiles.js';
import type { Id, MatrixPiece, Step } from '../../../src/ir/statement.js';
import { isArray, isStruct, partType } from '../../../src/types/inspect.js';
import { offsetOf } from '../../../src/types/layout.js';
import { isHalf } from '../../../src/types/scalars.js';
import type { Type } from '../../../src/types/type.js';

/** A dispatch's arguments, by the positions of their bindings. */
export interface Arguments {
  /** The word at a byte of a uniform, or NaN if the host does not have it. */
  word(position: number, offset: number): number;
  /** The bytes of a buffer. */
  size(position: number): number;
}

/** A u32 that the host can compute. Equal texts are equal values. */
export interface HostValue {
  readonly text: string;
  readonly at: (given: Arguments) => number;
}

/** A matrix of halves, with the innermost axis first. The start and the strides count elements. */
export interface TensorMap {
  readonly root: Id;
  readonly position: number;
  readonly start: HostValue;
  readonly extents: readonly HostValue[];
  readonly strides: readonly HostValue[];
  /** Its columns are also the width of the swizzle. */
  readonly box: TileSides;
  /** Its box has only the rows that are left when the matrix is cut into whole boxes, if any are. */
  readonly isEdge?: true;
  readonly writes: boolean;
  /** The array's length, if its type has one. */
  readonly length: number | undefined;
  /** Describes it to someone who launches the text. Equal texts are equal maps. */
  readonly text: string;
}

export const halfSize = 2;

const operators: ReadonlySet<string> = new Set<Primitive>([
  'add',
  'sub',
  'mul',
  'div',
  'rem',
  'min',
  'max',
  'and',
  'shl',
  'shr',
]);

/** A shared operand is followed once for each use, so this bounds the work. */
const deepest = 10;

interface UniformPart {
  readonly position: number;
  readonly offset: number;
  readonly type: Type;
  readonly text: string;
}

const partOf = ({ position, offset, type, text }: UniformPart, index: number): UniformPart => ({
  position,
  offset: offset + offsetOf(type, index),
  type: partType(type, index) as Type,
  text: isStruct(type) ? `${text}.${JSON.stringify(type.fields[index]?.name).slice(1, -1)}` : `${text}[${index}]`,
});

function uniformPart(kernel: Kernel, id: Id): UniformPart | undefined {
  const statement = symbolsOf(kernel).definitions.get(id);
  if (statement?.kind === 'member') {
    const whole = uniformPart(kernel, statement.of);
    return whole && partOf(whole, statement.index);
  }
  if (statement?.kind !== 'load' || statement.view !== undefined) return undefined;
  const position = bindingsOf(kernel).findIndex((binding) => binding.id === statement.place.root);
  const binding = bindingsOf(kernel)[position];
  if (binding?.space !== 'uniform' || binding.count !== undefined) return undefined;
  return statement.place.path.reduce<UniformPart | undefined>(
    (outer, step: Step) => (outer !== undefined && 'member' in step ? partOf(outer, step.member) : undefined),
    { position, offset: 0, type: binding.type, text: `binding${position}` },
  );
}

function hostValue(kernel: Kernel, id: Id, depth = 0): HostValue | undefined {
  const { definitions, types } = symbolsOf(kernel);
  const [statement, part] = [definitions.get(id), uniformPart(kernel, id)];
  if (types.get(id) !== 'u32' || depth > deepest) return undefined;
  if (part !== undefined) return { text: part.text, at: (given) => given.word(part.position, part.offset) };
  if (statement?.kind === 'constant') return { text: `${statement.value}`, at: () => Number(statement.value) };
  if (statement?.kind !== 'apply' || !operators.has(statement.op)) return undefined;
  const [left, right] = statement.args.map((arg) => hostValue(kernel, arg, depth + 1));
  if (left === undefined || right === undefined) return undefined;
  const meaning = meaningOf(statement.op as Primitive, 'u32', 'u32');
  return {
    text: `${statement.op}(${left.text}, ${right.text})`,
    at(given) {
      const [a, b] = [left.at(given), right.at(given)];
      return Number.isNaN(a + b) ? NaN : Number(meaning(a, b, 0));
    },
  };
}

/** The map of a piece's matrix, if the host can make one. */
export function tensorMapOf(
  kernel: Kernel,
  piece: MatrixPiece,
  box: TileSides,
  writes: boolean,
): TensorMap | undefined {
  const { root, path } = piece.place;
  const position = bindingsOf(kernel).findIndex(({ id }) => id === root);
  const [type, [step]] = [symbolsOf(kernel).types.get(root) as Type, path];
  if (position < 0 || !isArray(type) || !isHalf(type.element) || step === undefined || !('index' in step))
    return undefined;
  const values = [step.index, ...piece.extents, ...piece.strides].map((id) => hostValue(kernel, id));
  if (values.includes(undefined)) return undefined;
  const [start, ...rest] = values as [HostValue, ...HostValue[]];
  const [extents, strides] = [rest.slice(0, piece.extents.length), rest.slice(piece.extents.length)];
  const listed = (list: readonly HostValue[]): string => list.map(({ text }) => text).join('; ');
  const text =
    `binding${position} from element ${start.text}, sizes [${listed(extents)}], strides [${listed(strides)}], ` +
    `box [${box.columns}; ${box.rows}], ${halfSize * box.columns}-byte swizzle`;
  return { root, position, start, extents, strides, box, writes, length: type.length, text };
}

export const edgeOf = (map: TensorMap): TensorMap => ({
  ...map,
  isEdge: true,
  text: `${map.text}, with the box's rows cut to the second size modulo ${map.box.rows} unless that is 0`,
});

/** A map's numbers at one dispatch. */
export interface Tensor {
  readonly start: number;
  readonly extents: readonly number[];
  readonly strides: readonly number[];
}

/** Elements in the 16 bytes to which TMA wants rows aligned. */
export const alignment = 8;

/**
 * Gives nothing if TMA cannot take the matrix: it is empty, misaligned, overlaps itself, or leaves its buffer. So a bulk
 * copy, which checks only the extents, stays in bounds.
 */
export function tensorAt(map: TensorMap, given: Arguments): Tensor | undefined {
  const [start, extents] = [map.start.at(given), map.extents.map(({ at }) => at(given))];
  let [span, count] = [extents[0] as number, extents[0] as number];
  const strides = map.strides.map(({ at }, axis) => {
    const extent = extents[axis + 1] as number;
    // An axis of one has no use for its stride.
    const stride = extent === 1 ? alignment * Math.ceil(span / alignment) : at(given);
    span += (extent - 1) * stride;
    count *= extent;
    return stride;
  });
  // A store is clipped to whole 16 bytes.
  const aligned = [start, ...strides, map.writes ? (extents[0] as number) : 0];
  const length = map.length ?? given.size(map.position) / halfSize;
  const fits = count > 0 && count <= span && start + span <= length && !strides.includes(0);
  return fits && aligned.every((value) => value % alignment === 0) ? { start, extents, strides } : undefined;
}
