/**
 * `isokernel` as Node loads it: the same exports, and a reader of the functions that it is given. A generator that is
 * called and dropped, or a JavaScript test of an expression, leaves nothing for a build or a run to see.
 */
import { setReader } from '../../src/free/ledger.js';
import { reader } from './reader.js';

setReader(reader);

export * from '../../src/index.js';
