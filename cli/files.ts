/** Where a command's output goes. A destination is tried before the work starts, and never replaces an input. */
import { devNull } from 'node:os';
import { inputs, isSameFile, noteParts, statusAt } from '../laws/disk/inputs.js';
import { assertWritable, writeWhole } from '../laws/disk/write.js';
import { InputError } from '../laws/target.js';
import { giveUpStdout, printRaw } from './terminal.js';

export const isStdout = (path: string): boolean => path === '-' || (isSameFile(path, 1) && !isSameFile(path, devNull));

/** Where a command's file goes. */
export interface Destination {
  /** Refuses to go on if it is one of the inputs so far. */
  readonly assertNoInput: () => void;
  readonly write: (contents: Uint8Array | string) => Promise<void>;
}

/** If it is stdout, that is kept for the file alone, and what the command prints goes to stderr. */
export function destinationFor(option: string, path: string, json: boolean): Destination {
  const toStdout = isStdout(path);
  if (toStdout && json)
    throw new InputError(`${option} ${path} and --json both want stdout. Name a file, or drop --json.`);
  const assertNoInput = (): void => {
    const same = statusAt(path)?.isFile() === true ? [...inputs].find((each) => isSameFile(path, each)) : undefined;
    if (same !== undefined)
      throw new InputError(`${option} ${path} would replace ${same}, an input of this command. Name another file.`);
  };
  assertNoInput();
  if (toStdout) giveUpStdout();
  else assertWritable(path);
  return {
    assertNoInput,
    async write(contents) {
      if (statusAt(path) !== undefined) await noteParts();
      assertNoInput();
      await (toStdout ? printRaw(contents) : writeWhole(path, contents));
    },
  };
}
