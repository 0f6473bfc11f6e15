/** How reading, writing or loading a file fails. The message stands alone. */
import { getSystemErrorMap } from 'node:util';

/** A file that cannot be read or written. */
export class FileError extends Error {
  override readonly name = 'FileError';
}

export function fileError(verb: 'read' | 'write', path: string, cause: unknown): FileError {
  if (cause instanceof FileError) return cause;
  const { errno, code, message } = cause as NodeJS.ErrnoException;
  const reason = code === 'EISDIR' ? 'it is a folder' : (getSystemErrorMap().get(errno ?? 0)?.[1] ?? message);
  return new FileError(`Cannot ${verb} ${path}: ${reason}.`, { cause });
}

export const isMissing = (error: unknown): boolean =>
  ((error instanceof FileError ? error.cause : error) as NodeJS.ErrnoException | undefined)?.code === 'ENOENT';

/** Where in the user's own code an exception was thrown, if it was. */
export function placeOf(error: unknown): string | undefined {
  const own = new URL('../../', import.meta.url).href;
  const frames =
    error instanceof Error ? [...(error.stack ?? '').matchAll(/^\s+at .*?(file:\/\/.*?):(\d+):\d+\)?$/gm)] : [];
  const [, url, line] = frames.find(([, url = '']) => !url.startsWith(own) && !url.includes('/node_modules/')) ?? [];
  return url === undefined ? undefined : `${decodeURIComponent(new URL(url).pathname)}:${line}`;
}
