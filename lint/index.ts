/** `isokernel/eslint`: an ESLint plugin. It imports only types from ESLint and TypeScript. */
import type { ESLint, Linter } from 'eslint';
import { forgottenYield } from './forgotten-yield.js';

const plugin: ESLint.Plugin = { meta: { name: 'isokernel' }, rules: { 'forgotten-yield': forgottenYield } };

/** A flat config that turns on `isokernel/forgotten-yield`. The files that it covers need type information. */
export const recommended: Linter.Config = {
  name: 'isokernel/recommended',
  plugins: { isokernel: plugin },
  rules: { 'isokernel/forgotten-yield': 'error' },
};
