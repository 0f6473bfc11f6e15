/** The evaluator dressed as a GPU, with a flaw or a clock of the test's choosing. */
import { type Command, executor, Gpu, run } from 'isokernel';
import { cpuDriver } from '../../interpreters/cpu/driver.js';
import { executorOf } from '../../src/gpu/executor/executor-of.js';

export interface Pretence {
  readonly driver?: string;
  readonly invocations?: number;
  /** Changes the words of a dispatch's last binding. */
  readonly afterDispatch?: (words: Uint32Array) => void;
  /** Writes a word just past a dispatch's last binding. */
  readonly overrun?: boolean;
  /** The milliseconds that a recording takes, given its first dispatch. */
  readonly clock?: (dispatch: Command<'Dispatch'>) => number;
}

export function pretendGpu({
  driver = '1.0',
  invocations = 1024,
  afterDispatch,
  overrun = false,
  clock,
}: Pretence = {}) {
  const inner = executorOf('pretend', () => {
    const real = cpuDriver({ abilities: { limits: { invocations } }, checks: false });
    return Object.assign(real, { info: { ...real.info, backend: 'pretend', name: 'Pretend GPU', driver } });
  });
  let recorded: Command<'Dispatch'> | undefined;
  const flawed = (command: Command<'Dispatch'>) =>
    Gpu.gen(function* () {
      yield* Gpu.command(command);
      const last = command.bindings.at(-1);
      if (last?.kind !== 'range') return undefined;
      const { buffer, offset, size } = last;
      const bytes = yield* Gpu.command({ tag: 'ReadBuffer', buffer, offset, size });
      afterDispatch?.(new Uint32Array(bytes.buffer));
      yield* Gpu.command({ tag: 'WriteBuffer', buffer, offset, bytes });
      if (overrun) yield* Gpu.command({ tag: 'WriteBuffer', buffer, offset: offset + size, bytes: new Uint8Array(4) });
      return undefined;
    });
  return executor('pretend', {
    Dispatch: (command) => run(inner)(flawed(command))(),
    Record(command) {
      recorded = command.commands.find((each) => each.tag === 'Dispatch');
      return inner.execute(command) as never;
    },
    Time: (command) =>
      clock === undefined || recorded === undefined
        ? (inner.execute(command) as never)
        : { _tag: 'Right', right: clock(recorded) },
    otherwise: inner.execute,
  });
}
