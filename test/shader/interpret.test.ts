import {
  array,
  breakOut,
  choose,
  define,
  f32,
  fn,
  fold,
  forRange,
  Gpu,
  input,
  make,
  output,
  procedure,
  run,
  Shader,
  u32,
  variable,
  when,
} from 'isokernel';
import { cpu } from 'isokernel/cpu';
import {
  applyConstant,
  handlesOf,
  interpretShader,
  placeholder,
  programOf,
  type ShaderHandlers,
  type Term,
  termOf,
} from 'isokernel/ir';
import { expect, test } from 'vitest';

/** Runs one invocation over scalars directly: each answer is a constant, and no kernel is built. */
function direct(buffers: Record<string, number[]>) {
  const variables = new Map<Term, number[]>();
  const cellOf = ({ root, path: [step] }) => [
    variables.get(root) ?? buffers[root.label],
    step === undefined ? 0 : valueOf(step.index),
  ];
  const known = (type, value): Term => ({ kind: 'constant', type, value });
  const settled = (term: Term) => known(term.type, valueOf(term));
  const call = ({ callee, args }) => interpretShader(programOf(callee, args.map(settled)), handlers);

  function valueOf(term: Term): number {
    if (term.kind === 'constant') return Number(term.value);
    if (term.kind === 'call') return valueOf(call(term));
    if (term.kind === 'length') return buffers[term.place.root.label].length;
    if (term.kind === 'apply')
      return applyConstant(
        term.op,
        term.args.map(({ type }) => type),
        term.type,
        term.args.map((arg) => [valueOf(arg)]),
      )[0];
    const [cells, index] = cellOf(term.place);
    return cells[index];
  }

  const handlers: ShaderHandlers = {
    variable({ type, initial }) {
      const root = placeholder(type);
      variables.set(root, [initial === undefined ? 0 : valueOf(initial)]);
      return root;
    },
    load: (load) => settled(load),
    store({ place, value }) {
      const [cells, index] = cellOf(place);
      cells[index] = valueOf(value);
    },
    call,
    if: ({ condition, then, otherwise }) => interpretShader(valueOf(condition) === 0 ? otherwise : then, handlers),
    for({ from, to, step, carried, body }) {
      let values = carried.map(({ initial }) => settled(initial));
      try {
        for (let i = valueOf(from); i < valueOf(to); i += valueOf(step))
          values = interpretShader(body(known(to.type, i), values), handlers).map(settled);
      } catch (jump) {
        if (jump !== 'break') throw jump;
      }
      return values;
    },
    otherwise({ kind }) {
      throw kind;
    },
  };
  return { handlers, valueOf };
}

const { x, y } = handlesOf({ x: input(array(f32)), y: output(array(f32)) });

test('handlers run a program directly, as often as they like', () => {
  const square = fn({ parameters: [f32], result: f32 }, (value) => value.mul(value));
  const put = procedure({ parameters: [u32, f32] }, (index, value) => y.at(index).store(value));
  const program = Shader.gen(function* () {
    const passes = yield* variable(f32);
    yield* forRange({ from: 3, to: 0, step: -1 }, () => passes.update((old) => old.add(1)));
    const sum = yield* fold(x.length, make(f32, 0), function* (sum, i) {
      const value = yield* define(x.at(i));
      yield* when(value.eq(0), breakOut());
      const next = sum.add(yield* choose(value.lt(0), value.neg(), square(value)));
      yield* put(i, next);
      return next;
    });
    return sum.add(yield* passes.load());
  });
  for (const [given, sums] of [
    [
      [3, -1, 2],
      [9, 10, 14],
    ],
    [[-5, 0, 7], [5]],
  ]) {
    const buffers = { x: given, y: [] };
    const { handlers, valueOf } = direct(buffers);
    expect(valueOf(termOf(interpretShader(program, handlers), f32))).toBe(sums.at(-1) + 3);
    expect(buffers.y).toEqual(sums);
  }
});

test('an answer of the wrong form is refused, with the line of the operation', () => {
  const otherwise = () => undefined;
  expect(() => interpretShader(y.at(0).load(), { otherwise })).toThrow(
    /interpret.test.ts:\d+.*answer this load with a term/,
  );
  expect(() => interpretShader(forRange(2, breakOut), { otherwise })).toThrow(/answer this for with a list of terms/);
});

test('neither monad runs the other', async () => {
  expect(() => interpretShader(Gpu.fail(1), { otherwise: () => 0 })).toThrow('given a Gpu program');
  for (const options of [{}, { signal: new AbortController().signal }])
    expect(await run(cpu(), options)(breakOut())()).toMatchObject({
      left: { message: expect.stringMatching('ran a Shader') },
    });
});
