/** Random branches, loops and functions. Every loop is short, and a uniform construct takes only uniform conditions. */
import { placeAt } from '../../../src/passes/emitter.js';
import type { Type } from '../../../src/types/type.js';
import { comparison } from './arithmetic.js';
import { range, type Context, type Gene, type Writer } from './writer.js';

/** Writes genes as the statements of one block. */
export type Grow = (w: Writer, genes: readonly Gene[]) => void;

/** The genes that go to one of several blocks. */
const share = (genes: readonly Gene[], part: number, parts: number) =>
  genes.filter(({ seed }) => seed % parts === part);

/** Types come in pairs, so that carried values can change places. */
const carriedTypes = (w: Writer) =>
  range(1 + w.roll(2)).flatMap(() => Array<Type>(1 + w.roll(2)).fill(w.randomType(false, 1)));

const staysUniform = (w: Writer) => w.context.isUniform && w.chance(0.5);
const word = (w: Writer, isUniform: boolean) => (isUniform ? w.uniformWord() : w.any('u32'));

function condition(w: Writer, isUniform: boolean) {
  if (w.chance(0.08)) return w.constant('bool', w.roll(2));
  if (isUniform) return w.op('ne', w.op('rem', w.uniformWord(), 3), 0);
  if (w.chance(0.3)) return w.any('bool');
  const test = w.chance(0.5) ? comparison(w) : w.op(w.pick(['lt', 'ge']), w.any('u32'), w.roll(40));
  return w.chance(0.3) ? w.apply(w.pick(['and', 'or']), w.apply('not', test), comparison(w)) : test;
}

/** Under a condition that is not uniform, no jump may leave a loop that has to be. */
const under = ({ jumps, jumpsUniformly }: Context, isUniform: boolean): Partial<Context> => ({
  isUniform,
  jumps: jumpsUniformly && !isUniform ? [] : jumps,
});

export function branch(w: Writer, genes: readonly Gene[], grow: Grow) {
  const isUniform = staysUniform(w);
  const arm = (inside: readonly Gene[]) => () => w.within(under(w.context, isUniform), () => grow(w, inside));
  const test = condition(w, isUniform);
  if (w.chance(0.3)) {
    const types = carriedTypes(w);
    const giving = (part: number) => () =>
      w.within(under(w.context, isUniform), () => (grow(w, share(genes, part, 2)), types.map((type) => w.any(type))));
    for (const result of w.choose(test, giving(0), giving(1))) w.yield(result);
  } else if (w.chance(0.5)) w.if(test, arm(genes));
  else w.if(test, arm(share(genes, 0, 2)), arm(share(genes, 1, 2)));
}

export function choice(w: Writer, genes: readonly Gene[], grow: Grow) {
  const isUniform = staysUniform(w);
  const type = w.pick(['u32', 'i32']);
  const least = type === 'i32' ? -2 : 0;
  const picked = w.chance(0.1) ? w.u32(w.roll(5)) : w.op('rem', word(w, isUniform), 5);
  const selector = w.op('add', w.convert(type, picked), least);
  const jumps = [...new Set([...under(w.context, isUniform).jumps!, 'break' as const])];
  const changes = { isUniform, jumps, isConvergent: isUniform, jumpsUniformly: isUniform };
  const arm = (part: number) => w.block(() => w.within(changes, () => grow(w, share(genes, part, 3))));
  const cases = [[0], [1, 3]].map((values, part) => ({
    values: values.map((value) => value + least),
    body: arm(part),
  }));
  w.effect({ kind: 'switch', selector, cases, otherwise: arm(2) });
}

const looping = (isUniform: boolean): Partial<Context> => ({
  isUniform,
  isConvergent: isUniform,
  jumps: ['break', 'continue'],
  jumpsUniformly: isUniform,
});

export function countedLoop(w: Writer, genes: readonly Gene[], grow: Grow) {
  const isUniform = staysUniform(w);
  const type = w.pick(['u32', 'u32', 'i32']);
  // Near the top of its type a counter can wrap, so that only the fuel ends the loop.
  const wraps = w.chance(0.1);
  const base = wraps ? (type === 'u32' ? 2 ** 32 : 2 ** 31) - 6 : type === 'i32' ? -3 : 0;
  const bound = (count: number) =>
    w.op('add', w.convert(type, w.chance(0.5) ? w.u32(w.roll(count)) : w.op('rem', word(w, isUniform), count)), base);
  const [from, to, step] = [bound(3), bound(6), w.constant(type, w.pick([1, 1, 2, 4]))];
  const fuel = wraps ? w.variable('u32') : undefined;
  const types = w.chance(0.5) ? carriedTypes(w) : [];
  const body = (counter: number, carried: number[]) =>
    w.within(looping(isUniform), () => {
      if (fuel !== undefined) {
        w.store(fuel, w.op('add', w.load(fuel), 1));
        w.if(w.op('gt', w.load(fuel), 4), () => w.effect({ kind: 'break' }));
      }
      w.observe(w.keep(counter, { isUniform: isUniform && type === 'u32' }));
      for (const value of carried) w.yield(value);
      grow(w, genes);
      return types.map((type) => w.any(type));
    });
  const initial = types.map((type) => w.any(type));
  for (const result of w.fold(from, to, initial, body, step)) w.yield(result);
}

export function loop(w: Writer, genes: readonly Gene[], grow: Grow) {
  const isUniform = staysUniform(w);
  const left = w.variable('u32', w.op('rem', word(w, isUniform), 4));
  const testsLast = w.chance(0.5);
  const body = w.block(() =>
    w.within(looping(isUniform), () => {
      if (!testsLast) w.if(w.op('eq', w.load(left), 0), () => w.effect({ kind: 'break' }));
      grow(
        w,
        genes.filter(({ seed }) => seed % 4 !== 0),
      );
    }),
  );
  let breakIf: number | undefined;
  const continuing = w.block(() =>
    w.within({ ...looping(isUniform), jumps: [], leave: undefined }, () => {
      grow(w, share(genes, 0, 4));
      const before = w.load(left);
      w.store(left, w.op('sub', before, 1));
      if (testsLast) breakIf = w.op('eq', before, 0);
    }),
  );
  w.effect({ kind: 'loop', body, continuing, breakIf });
}

export function block(w: Writer, genes: readonly Gene[], grow: Grow) {
  w.effect({ kind: 'block', body: w.block(() => w.within({}, () => grow(w, genes))) });
}

export function jump(w: Writer) {
  const { jumps, jumpsUniformly, isUniform, leave } = w.context;
  const ways = jumps.map((kind) => () => w.effect({ kind }));
  if (leave !== undefined) ways.push(leave);
  if (ways.length > 0) w.if(condition(w, jumpsUniformly && isUniform), () => w.within({}, w.pick(ways)));
}

export function call(w: Writer, genes: readonly Gene[], grow: Grow) {
  const isPure = w.context.isPure || w.chance(0.5);
  const isUniform = !isPure && staysUniform(w);
  const types = range(w.roll(4)).map(() => w.randomType(false, 1));
  const extra = w.randomType(false, 1);
  const definition = w.function(w.pick(['helper', 'min', 'größe']), types, (...parameters) =>
    w.within({ pool: [], isPure, isUniform, isConvergent: isUniform, jumps: [], jumpsUniformly: false }, () => {
      for (const parameter of parameters) w.keep(parameter);
      if (isPure) w.context.digest = placeAt(w.variable('u32').root);
      const { digest } = w.context;
      const fields = [
        { name: 'digest', type: 'u32' as const },
        { name: 'extra', type: extra },
      ];
      const result = () =>
        isPure ? w.construct({ kind: 'struct', fields }, [w.load(digest), w.any(extra)]) : undefined;
      w.context.leave = isUniform ? undefined : () => w.effect({ kind: 'return', value: result() });
      grow(w, genes);
      return result();
    }),
  );
  const args = types.map((type) => w.any(type));
  for (let calls = 1 + w.roll(2); calls > 0; calls--) {
    const value = w.call(definition, ...args);
    if (isPure) w.observe(w.keep(value));
    if (args.length > 0 && w.chance(0.5)) args[0] = w.any(types[0]!);
  }
}
