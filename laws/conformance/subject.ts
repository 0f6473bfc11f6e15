/** The executor under test, and the comparisons that fail it. */
import type {
  Answer,
  Command,
  CommandTag,
  DeviceHandle,
  Executor,
  GpuF,
  PipelineHandle,
} from '../../src/gpu/command.js';
import type { Tag } from './model.js';

/** How many commands of each name succeeded, and how many failed as they should with each tag. */
export interface Coverage {
  readonly commands: Partial<Record<CommandTag, number>>;
  readonly errors: Partial<Record<Tag, number>>;
}

export class Subject {
  readonly coverage: Coverage = { commands: {}, errors: {} };

  constructor(readonly executor: Executor) {}

  /** Sends a command that must succeed. */
  async must<K extends CommandTag>(command: { readonly tag: K } & Command<K>): Promise<Answer<K>> {
    const outcome = await this.executor.execute(command as GpuF);
    if (outcome._tag === 'Left')
      throw new Error(`${command.tag} should succeed, and failed with ${outcome.left.tag}: ${outcome.left.message}`);
    this.coverage.commands[command.tag] = (this.coverage.commands[command.tag] ?? 0) + 1;
    return outcome.right as Answer<K>;
  }

  /** Sends a command that must fail with one of `faults` or, if there are none, succeed and be passed to `then`. */
  async send<K extends CommandTag>(
    command: { readonly tag: K } & Command<K>,
    faults: readonly Tag[],
    then?: (answer: Answer<K>) => unknown,
  ): Promise<void> {
    if (faults.length === 0) {
      const answer = await this.must<K>(command);
      await then?.(answer);
      return;
    }
    const outcome = await this.executor.execute(command as GpuF);
    if (outcome._tag === 'Right' || !faults.includes(outcome.left.tag)) {
      const got = outcome._tag === 'Right' ? 'succeeded' : `failed with ${outcome.left.tag}: ${outcome.left.message}`;
      throw new Error(`${command.tag} should fail with ${[...new Set(faults)].join(' or ')}, and ${got}`);
    }
    this.countError(outcome.left.tag);
  }

  countError(tag: Tag): void {
    this.coverage.errors[tag] = (this.coverage.errors[tag] ?? 0) + 1;
  }
}

/** What every sequence shares, since opening and compiling are slow. */
export interface Bench {
  readonly subject: Subject;
  readonly device: DeviceHandle;
  /** The same hardware, opened again. */
  readonly other: DeviceHandle;
  readonly mix: PipelineHandle;
  readonly fetch: PipelineHandle;
}

/** The answer is then spoilt: it is the caller's, so a later read must not see that. */
export function assertHolds(what: string, bytes: Uint8Array, words: Uint32Array): void {
  if (bytes.length !== words.byteLength) throw new Error(`${what} gave ${bytes.length} bytes, not ${words.byteLength}`);
  const got = new Uint32Array(new Uint8Array(bytes).buffer);
  const wrong = words.findIndex((word, i) => word !== got[i]);
  if (wrong >= 0) throw new Error(`${what} gave ${got[wrong]} for word ${wrong}, not ${words[wrong]}`);
  bytes.fill(0xee);
}
