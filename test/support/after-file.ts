/** Test files share their modules, so a hook that must follow each file is registered here. */
import { afterAll } from 'vitest';
import { assembleLoaded } from '../ptx/assembling.js';

afterAll(assembleLoaded);
