import { type Executor, executor, type Handlers } from 'isokernel';
import { cpu } from 'isokernel/cpu';
import { trace } from 'isokernel/trace';
import { expect, test } from 'vitest';
import { conformance } from '../../laws/conformance/conformance.js';
import { backends, onNvidia } from '../support/backends.js';

test.each(backends)('$name conforms, over every command and every kind of error', async ({ executor }) => {
  const { failure, commands, errors } = await conformance(executor(), { cases: onNvidia ? 200 : 80 });
  expect(failure).toBeUndefined();
  expect(Object.keys(commands).sort().join(' ')).toBe(
    'ClearBuffer Close CopyBuffer Dispatch Flush FreeBuffer FreeRecording FreeTexture Load MemoryUsage NewBuffer NewTexture Open ' +
      'ReadBuffer ReadTexture Record Replay Time WriteBuffer WriteTexture',
  );
  expect(Object.keys(errors).sort().join(' ')).toBe(
    'aborted aliasing binding limit misaligned out-of-memory out-of-range refused released wrong-device',
  );
  expect(commands.Dispatch).toBeGreaterThan(100);
});

test('an executor that times its dispatches conforms', async () => {
  expect((await conformance(trace(cpu(), { timings: true, entries: false }), { cases: 20 })).failure).toBeUndefined();
});

const done = { _tag: 'Right', right: undefined } as const;

test.each<[string, (inner: Executor['execute']) => Omit<Handlers, 'otherwise'>, RegExp]>([
  ['leaks', () => ({ FreeRecording: () => done }), /FreeRecording should fail|Usage gave|should fail with released/],
  ['clears nothing', (inner) => ({ ClearBuffer: ({ range }) => inner({ tag: 'ReadBuffer', ...range }) }), /for word/],
  [
    'hides errors',
    (inner) => ({ WriteBuffer: async (command) => (await inner(command), done) }),
    /WriteBuffer should fail/,
  ],
  ['replays twice', (inner) => ({ Replay: async (command) => (await inner(command), inner(command)) }), /for word/],
  ['never closes', () => ({ Close: () => done }), /should fail with released/],
])('an executor that %s is caught, with a short sequence', async (_, handlers, message) => {
  const { execute } = cpu();
  const { ok, failure } = await conformance(executor('faulty', { ...handlers(execute), otherwise: execute }), {
    cases: 30,
  });
  expect(ok).toBe(false);
  expect(failure!.message).toMatch(message);
  expect(failure!.steps.length).toBeLessThanOrEqual(6);
});
