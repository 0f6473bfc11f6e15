import fc from 'fast-check';
import {
  array,
  breakOut,
  continueLoop,
  f16,
  f32,
  forRange,
  i32,
  kernel,
  laneId,
  localIndex,
  loop,
  make,
  output,
  privateMemory,
  procedure,
  returnEarly,
  subgroup,
  subgroupId,
  switchOn,
  u32,
  variable,
  when,
} from 'isokernel';
import { test } from 'vitest';
import { onNvidia } from '../support/backends.js';
import { onEveryCard } from './cards.js';

/** Each leaves a trace of exactly which lanes were active. */
const probes = {
  ballot: function* () {
    return (yield* subgroup.ballot(laneId.lt(32))).x;
  },
  add: (seen) => subgroup.add(seen),
  floatAdd: function* () {
    return (yield* subgroup.add(laneId.to(f32))).to(u32);
  },
  scan: (seen) => subgroup.exclusiveAdd(seen),
  first: (seen) => subgroup.broadcastFirst(seen),
};

const selectors = fc.record({ source: fc.constantFrom('lane', 'seen', 'warp', 'counter'), shift: fc.nat(3) });
const { body: bodies } = fc.letrec((tie) => ({
  body: fc.array(tie('step'), { minLength: 1, maxLength: 3 }),
  step: fc.oneof(
    { maxDepth: 4, depthSize: 'large' },
    fc.record({ kind: fc.constant('probe'), probe: fc.constantFrom(...Object.keys(probes)) }),
    fc.record({ kind: fc.constantFrom('break', 'continue', 'return'), selector: selectors }),
    fc.record({ kind: fc.constantFrom('if', 'switch'), selector: selectors, body: tie('body'), other: tie('body') }),
    fc.record({ kind: fc.constantFrom('for', 'loop', 'call'), selector: selectors, body: tie('body') }),
  ),
}));

const tangled = (size: number, steps) =>
  kernel({ workgroup: [size], bindings: { out: output(array(u32)) } }, function* ({ out }) {
    const trace = yield* privateMemory(u32);
    function* probe(name) {
      const seen = yield* trace.load();
      const next = seen
        .mul(31)
        .add(localIndex)
        .add(yield* probes[name](seen));
      yield* trace.store(next);
      yield* out.at(localIndex).store(next);
    }
    function* run(body, within) {
      for (const { kind, selector, ...step } of body) {
        const source = { lane: laneId, seen: yield* trace.load(), warp: subgroupId, counter: within.counter };
        const pick = selector && source[selector.source].shr(selector.shift).rem(3);
        const jump = { break: breakOut, continue: continueLoop, return: returnEarly }[kind];
        const looping = (counter) => ({ counter, break: true, continue: true, return: true });
        if (kind === 'probe') yield* probe(step.probe);
        else if (jump !== undefined) {
          if (within[kind]) yield* when(pick.eq(1), jump());
        } else if (kind === 'if')
          yield* when(
            pick.eq(0),
            () => run(step.body, within),
            () => run(step.other, within),
          );
        else if (kind === 'switch') {
          const arm = (arms) => () => run(arms, { ...within, break: true });
          yield* switchOn(
            pick,
            [
              [0, arm(step.body)],
              [2, arm(step.other)],
            ],
            () => probe('ballot'),
          );
        } else if (kind === 'for') yield* forRange(pick, (counter) => run(step.body, looping(counter)));
        else if (kind === 'call')
          yield* procedure({ parameters: [u32] }, (counter) => run(step.body, { counter, return: true }))(pick);
        else {
          const passes = yield* variable(u32);
          yield* loop(function* () {
            const counter = yield* passes.load();
            yield* passes.store(counter.add(1));
            yield* when(counter.gt(pick), breakOut());
            yield* run(step.body, looping(counter));
          });
        }
      }
      yield* probe('ballot');
    }
    yield* run(steps, { counter: make(u32, 1), return: true });
  });

onEveryCard(({ agrees }) => {
  test('subgroup operations see the lanes that WGSL says are active, in any nest of branches, loops and calls', () =>
    fc.assert(
      fc.asyncProperty(fc.constantFrom(20, 64, 70), bodies, (size, steps) =>
        agrees(tangled(size, steps), { out: size }),
      ),
      { numRuns: Number(process.env['ISOKERNEL_RUNS'] ?? (onNvidia ? 25 : 10)) },
    ));

  test.for([f32, f16, i32, u32])('reductions and scans of %s skip absent lanes', async (type) => {
    const names = ['add', 'mul', 'min', 'max', 'inclusiveAdd', 'inclusiveMul', 'exclusiveAdd', 'exclusiveMul'];
    if (type === i32 || type === u32) names.push('and', 'or', 'xor');
    for (const size of [64, 45]) {
      const source = kernel({ workgroup: [size], bindings: { out: output(array(type)) } }, function* ({ out }) {
        const value = localIndex.rem(7).eq(2).to(type).add(1);
        function* all(half) {
          for (const [at, name] of names.entries())
            yield* out.at(localIndex.add((2 * at + half) * size)).store(yield* subgroup[name](value));
        }
        yield* all(0);
        yield* when(laneId.mul(laneId).rem(5).gt(0), () => all(1));
      });
      await agrees(source, { out: 2 * names.length * size });
    }
  });
});
