/** `isokernel/eslint`: an ESLint plugin. It imports only types from ESLint and TypeScript. */
import type { ESLint, Linter } from 'eslint';
import { forgottenYield } from './forgotten-yield.js';
import { hostOperator } from './host-operator.js';
import { outerAssignment } from './outer-assignment.js';
import { reusedGenerator } from './reused-generator.js';

const rules = {
  'forgotten-yield': forgottenYield,
  'host-operator': hostOperator,
  'outer-assignment': outerAssignment,
  'reused-generator': reusedGenerator,
};
const plugin: ESLint.Plugin = { meta: { name: 'isokernel' }, rules };

/** A flat config that turns on every rule. The files that it covers need type information. */
export const recommended: Linter.Config = {
  name: 'isokernel/recommended',
  plugins: { isokernel: plugin },
  rules: Object.fromEntries(Object.keys(rules).map((name) => [`isokernel/${name}`, 'error'])),
};
