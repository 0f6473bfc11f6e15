import { runPromise } from 'isokernel';
import { browser } from 'isokernel/browser';
import { program } from './double.js';

const output = document.querySelector('output');
if (output !== null) output.textContent = await runPromise(browser(), program).catch(String);
