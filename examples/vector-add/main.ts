import { run } from 'isokernel';
import { browser } from 'isokernel/browser';
import { addVectors } from './add.js';

const result = await run(browser())(addVectors([1, 2, 3], [10, 20, 30]))();
document.body.textContent = result._tag === 'Right' ? result.right.join(', ') : result.left.message;
