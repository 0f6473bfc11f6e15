/**
 * Node's module hooks for a user's module. They let Node 20 load TypeScript, with every line where it was, so that
 * findings point at the right one; and they give the module this very copy of isokernel, wherever it lies.
 */
import type { InitializeHook, LoadHook, ResolveHook } from 'node:module';
import { fileURLToPath } from 'node:url';
import type { MessagePort } from 'node:worker_threads';
import { transform } from 'sucrase';
import { readText } from './read.js';

let loaded: MessagePort | undefined;

export const initialize: InitializeHook<MessagePort> = (port) => void (loaded = port);

export const resolve: ResolveHook = async (specifier, context, next) => {
  if (/^isokernel($|\/)/.test(specifier)) return next(specifier, { ...context, parentURL: import.meta.url });
  try {
    return await next(specifier, context);
  } catch (error) {
    if (!specifier.startsWith('.')) throw error;
    // TypeScript projects name a neighbour by what it would compile to, or with no extension.
    for (const other of [
      specifier.replace(/\.(m?)js$/, '.$1ts'),
      ...['.ts', '.js', '/index.ts'].map((end) => specifier + end),
    ]) {
      const found = await Promise.resolve(next(other, context)).catch(() => undefined);
      if (found !== undefined) return found;
    }
    throw error;
  }
};

export const load: LoadHook = async (url, context, next) => {
  if (!url.startsWith('file:')) return next(url, context);
  const filePath = fileURLToPath(url);
  loaded?.postMessage(filePath);
  if (!/\.m?ts$/i.test(filePath)) {
    const isOwnModule = (context.format === 'module' || /\.mjs$/i.test(filePath)) && !url.includes('/node_modules/');
    return isOwnModule ? { format: 'module', source: readText(filePath), shortCircuit: true } : next(url, context);
  }
  const { code } = transform(readText(filePath), {
    transforms: ['typescript'],
    disableESTransforms: true,
    filePath,
  });
  return { format: 'module', source: code, shortCircuit: true };
};
