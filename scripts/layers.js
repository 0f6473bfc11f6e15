/** The lint rule that keeps imports pointing one way: a folder imports only from itself and from the folders before it. */
import { dirname, join, relative, sep } from 'node:path';

const layers = [
  'src/free',
  'src/types',
  'src/numerics',
  'src/ir',
  'src/passes',
  'src/wgsl',
  'src/shader',
  'src/gpu',
  'src/formats',
  'src/family',
  'src/index',
  'src/kernels',
  'interpreters',
  'laws',
  'sanitize',
];

/** These come after all the layers, and none imports another. */
const fronts = ['cli', 'playground', 'lint'];

/** These folders are written as a user would write them, so they reach the rest only through these entry points. */
const entryPoints = {
  'src/kernels/': ['src/index.js', 'src/formats/index.js'],
  'interpreters/typescript/': [
    'src/index.js',
    'src/kernels/index.js',
    'interpreters/ir/index.js',
    'interpreters/wgsl/index.js',
  ],
  'interpreters/grad/': ['src/index.js', 'interpreters/ir/index.js'],
};

const folderOf = (path) => [...layers, ...fronts].find((folder) => path.startsWith(folder));
const rankOf = (folder) => (layers.includes(folder) ? layers.indexOf(folder) : layers.length);

export const layered = {
  meta: {
    type: 'problem',
    messages: {
      upward: '{{from}} may not import from {{to}}. The order of the layers is in scripts/layers.js.',
      closed: '{{own}} imports only {{allowed}}, and {{path}} is none of them.',
      unplaced: 'This file is in no layer. Add its folder to scripts/layers.js.',
    },
  },
  create(context) {
    const fromRoot = (path) => relative(join(import.meta.dirname, '..'), path).replaceAll(sep, '/');
    const from = folderOf(fromRoot(context.filename));
    if (from === undefined) return { Program: (node) => context.report({ node, messageId: 'unplaced' }) };
    function visit({ source }) {
      if (typeof source?.value !== 'string' || !source.value.startsWith('.')) return;
      const path = fromRoot(join(dirname(context.filename), source.value));
      const to = folderOf(path);
      for (const [own, allowed] of Object.entries(entryPoints))
        if (fromRoot(context.filename).startsWith(own) && !path.startsWith(own) && !allowed.includes(path))
          context.report({ node: source, messageId: 'closed', data: { own, path, allowed: allowed.join(' and ') } });
      if (to !== undefined && to !== from && rankOf(to) >= rankOf(from))
        context.report({ node: source, messageId: 'upward', data: { from, to } });
    }
    return { 'ImportDeclaration, ExportNamedDeclaration, ExportAllDeclaration, ImportExpression, TSImportType': visit };
  },
};
