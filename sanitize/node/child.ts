/** Starts the sanitizer in a thread of the command that `isokernel sanitize` runs. */
import { landAll } from '../capture/readback.js';
import { passOn } from './inherit.js';
import { install } from './install.js';
import { type Settings, settingsName, spoolWriter } from './spool.js';

export function start(): void {
  const given = process.env[settingsName];
  if (given === undefined) return;
  const settings = JSON.parse(given) as Settings;
  install({ sink: spoolWriter(settings), budget: Number(settings.budget) }, settings.loaders);
  passOn();
  process.on('exit', landAll);
}
