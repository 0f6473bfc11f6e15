import { run } from 'isokernel';
import { browser } from 'isokernel/browser';
import { addVectors } from './add.js';

// With a top-level await, a bundler must split the script, and the parts compress less well.
void run(browser())(addVectors([1, 2, 3], [10, 20, 30]))().then((result) => {
  document.body.textContent = result._tag === 'Right' ? result.right.join(', ') : result.left.message;
});
