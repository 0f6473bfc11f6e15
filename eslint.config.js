import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { tsImport } from 'tsx/esm/api';
import ts from 'typescript-eslint';
import { layered } from './scripts/layers.js';

const isokernel = await tsImport('./lint/index.ts', import.meta.url);

const node = { regex: '^(node:|koffi$|webgpu$)', message: 'This layer runs anywhere: it imports nothing from Node.' };
const fastCheck = { regex: '^fast-check$', message: 'Only laws/ imports fast-check.' };
const without = (files, ...patterns) => ({ files, rules: { 'no-restricted-imports': ['error', { patterns }] } });

export default defineConfig(
  { ignores: ['**/dist', 'coverage', '.*/'] },
  js.configs.recommended,
  ts.configs.strict,
  {
    rules: {
      'require-yield': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  {
    files: ['{src,interpreters,laws,sanitize,cli,lint,examples,bench,playground,scripts}/**/*.ts'],
    ignores: ['**/*.test.ts'],
    extends: [isokernel.recommended],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/strict-boolean-expressions': 'error',
    },
  },
  { files: ['**/*.test.ts', 'test/**'], rules: { '@typescript-eslint/no-non-null-assertion': 'off' } },
  // These stand for users' programs, in plain JavaScript and CommonJS, with the globals that the sanitizer gives.
  { files: ['test/sanitize/programs/*'], rules: { 'no-undef': 'off', '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['{src,interpreters,laws,sanitize,cli,lint,playground}/**/*.ts'],
    plugins: { project: { rules: { layered } } },
    rules: { 'project/layered': 'error' },
  },
  without(['interpreters/**', 'sanitize/**'], fastCheck),
  without(
    ['src/**', 'interpreters/{wgsl,ptx,cpu,webgpu,browser,trace}/**', 'sanitize/{capture,check,report}/**'],
    node,
    fastCheck,
  ),
);
