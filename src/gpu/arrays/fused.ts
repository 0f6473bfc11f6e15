/** The kernel that computes a formula for each element. */
import { each } from '../../free/free.js';
import type { Kernel } from '../../ir/kernel.js';
import { inout, input, output, uniform } from '../../shader/bindings.js';
import { substitute } from '../../shader/expressions/capture.js';
import { expOf } from '../../shader/expressions/exp.js';
import type { Exp } from '../../shader/expressions/exp-types.js';
import { localIndex, workgroupId } from '../../shader/expressions/ids.js';
import { kernel } from '../../shader/kernel.js';
import type { Shader, ShaderBlock } from '../../shader/program.js';
import { forRange, when } from '../../shader/statements/control.js';
import { define } from '../../shader/statements/memory.js';
import { type Ref, storeAt } from '../../shader/statements/ref.js';
import type { Term } from '../../shader/term.js';
import { isHalf } from '../../types/scalars.js';
import { array, type ArrayType, f32, struct, type Type, u32 } from '../../types/type.js';
import type { Constant, Formula } from './formula.js';

/** The most that compatibility mode promises. */
export const workgroupSize = 128;

/** All that a kernel is built from. */
export interface Fusion {
  readonly formula: Formula;
  /** How many elements an invocation takes. */
  readonly share: number;
  /** For each input, whether it is the target itself. Those have no binding of their own. */
  readonly inPlace: readonly boolean[];
}

/** A 16-bit float travels as the f32 that equals it. */
const carrierOf = ({ type }: Constant): Type => (isHalf(type) ? f32 : type);

/** The uniform of a piece: the index of its first element, how many it has, and the formula's numbers. */
export function pieceOf({ numbers }: Formula, first: number, count: number): object {
  const piece: Record<string, number | bigint> = { first, count };
  numbers.forEach(({ value }, i) => (piece[`number${i}`] = value));
  return piece;
}

/** Its bindings are the piece, the target, and then each input that is not the target. */
export function fusedKernel({ formula, share, inPlace }: Fusion): Kernel {
  const { result, parameters, numbers } = formula;
  const fields = Object.fromEntries(numbers.map((number, i) => [`number${i}`, carrierOf(number)]));
  const inputs = inPlace.flatMap((isTarget, i) =>
    isTarget ? [] : [[`input${i}`, input(array((parameters[i] as Term).type))] as const],
  );
  const isInPlace = inPlace.includes(true);
  const bindings = {
    piece: uniform(struct({ first: u32, count: u32, ...fields }, { label: 'Piece' })),
    result: (isInPlace ? inout : output)(array(result.type)),
    ...Object.fromEntries(inputs),
  };
  return kernel({ name: 'elements', workgroup: [workgroupSize], bindings }, function* (handles) {
    const { piece } = handles;
    const target: Ref<ArrayType> = handles.result;
    const given = numbers.map((number, i): [Term, Term] => {
      const value = piece.field(`number${i}` as 'first');
      return [number, (isHalf(number.type) ? value.to(number.type) : value).term];
    });
    function* valueAt(index: Exp<'u32'>): ShaderBlock<Exp> {
      const old = isInPlace ? yield* target.at(index).load() : undefined;
      const loaded = inPlace.map((isTarget, i) =>
        isTarget ? (old as Exp) : (Reflect.get(handles, `input${i}`) as Exp<ArrayType>).at(index),
      );
      const args = [...loaded, piece.first.add(index)].map(({ term }, i): [Term, Term] => [
        parameters[i] as Term,
        term,
      ]);
      return yield* define(expOf(substitute(result, new Map([...given, ...args]))));
    }
    // A bad value is found where it is stored, and the user's line for that is the formula's last step.
    const store = (index: Exp<'u32'>, value: Exp): Shader<void> => storeAt(target.at(index).address, value, result.at);
    const first = workgroupId.x.mul(workgroupSize * share).add(localIndex);
    const positions = Array.from({ length: share }, (_, round) => first.add(round * workgroupSize));
    yield* when(
      (positions.at(-1) as Exp<'u32'>).lt(piece.count),
      function* () {
        // All loads come before any store, so that they are in flight together.
        const values = yield* each(positions, valueAt);
        yield* each(positions, (position, i) => store(position, values[i] as Exp));
      },
      share === 1
        ? undefined
        : forRange({ from: first, to: piece.count, step: workgroupSize }, function* (index) {
            yield* store(index, yield* valueAt(index));
          }),
    );
  });
}
