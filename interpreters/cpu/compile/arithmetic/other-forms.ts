/** Operators that WGSL lets a device compute by a second formula. The value is the first's, and the bound covers both. */
import { Arithmetic } from '../../../../src/ir/meaning/arithmetic.js';
import { type ScalarBuilder, scalarise } from '../../../../src/ir/meaning/scalarise.js';
import type { Operator } from '../../../../src/ir/operations/operators.js';
import { isScalar, scalarOf } from '../../../../src/types/inspect.js';
import type { Numeric, Type } from '../../../../src/types/type.js';
import { asRadius, undecided } from '../../machine/shadows.js';
import { type Assembler, Register } from '../assembler.js';

export function otherForm<V>(
  op: Operator,
  types: readonly Type[],
  type: Type,
  [a = [], b = [], share = []]: readonly (readonly V[])[],
  builder: ScalarBuilder<V>,
): V[] | undefined {
  const apply = (step: Operator, ...args: (readonly V[])[]): V[] => scalarise(step, [type, type], type, args, builder);
  if (op === 'mix') return apply('add', a, apply('mul', share, apply('sub', b, a)));
  if (op === 'smoothstep') {
    // With constant edges a compiler folds (x - low) / (high - low) into one multiply-add, which is not 0 at the edge.
    const on = new Arithmetic(builder, scalarOf(type as Numeric));
    const constant = (value: number): V[] => [on.constant(value)];
    const width = apply('sub', b, a);
    const scaled = apply('mul', share, apply('div', constant(1), width));
    const t = apply('saturate', apply('sub', scaled, apply('div', a, width)));
    return apply('mul', t, apply('mul', t, apply('sub', constant(3), apply('mul', constant(2), t))));
  }
  if (op === 'degrees' || op === 'radians') {
    const factor = op === 'degrees' ? Math.PI / 180 : 180 / Math.PI;
    return apply('div', a, [new Arithmetic(builder, scalarOf(type as Numeric)).constant(factor)]);
  }
  if ((op !== 'length' && op !== 'distance') || !types.every(isScalar)) return undefined;
  const side = op === 'length' ? a : apply('sub', a, b);
  return apply('sqrt', apply('mul', side, side));
}

/** The float `own`, with a bound wide enough for `other`. */
export function admitting(assembler: Assembler, own: Register, other: Register): Register {
  const target = new Register();
  assembler.emit([own, other, target], () => ({ registers, lanes, dispatch }) => {
    registers.move(target.slot, own.slot, lanes);
    if (!dispatch.bounded) return;
    const valueOf = ({ slot }: Register, lane: number): number =>
      registers.floats[registers.cell(slot, lane)] as number;
    for (const lane of lanes.active) {
      const shadowOf = (register: Register): number =>
        asRadius(registers.shadow(register.slot, lane), valueOf(register, lane));
      const [shadow, otherShadow] = [shadowOf(own), shadowOf(other)];
      const reach = otherShadow + Math.abs(valueOf(other, lane) - valueOf(own, lane));
      const widened = otherShadow >= 0 && reach < Infinity ? Math.max(shadow, reach) : undecided;
      if (shadow >= 0) registers.setShadow(target.slot, lane, widened);
    }
  });
  return target;
}
