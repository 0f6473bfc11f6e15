/** How reading a file fails. Readers throw a `FormatError` inside, and `caught` makes it a value at the boundary. */
import { taskEither as TE } from 'fp-ts';

/** A file that cannot be read, or cannot give what was asked of it. The message names the file and the cause. */
export class FormatError extends Error {
  override readonly name = 'FormatError';
}

export const causeOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** A reader's own errors get the file's name, and so do the host's, such as a failed read or allocation. */
export const caught = <A>(file: string, work: () => Promise<A>): TE.TaskEither<FormatError, A> =>
  TE.tryCatch(work, (cause) =>
    cause instanceof FormatError
      ? new FormatError(`${file}: ${cause.message}`)
      : new FormatError(`${file}: cannot be read: ${causeOf(cause)}`, { cause }),
  );

/** Text from a file, made safe and short enough for a message. */
export const quoted = (text: string): string =>
  JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text).replace(/[\u007f-\u009f]/g, '?');

/** The first few of a list, and how many more there are. */
export const someOf = (items: readonly string[], most = 12): string =>
  items.slice(0, most).join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');
