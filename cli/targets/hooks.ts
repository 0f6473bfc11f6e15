/**
 * Node's module hooks for a user's module. They let Node 20 load TypeScript, with every line where it was, so that
 * findings point at the right one; and they give the module this very copy of isokernel, wherever it lies.
 */
import { readFile } from 'node:fs/promises';
import type { LoadHook, ResolveHook } from 'node:module';
import { fileURLToPath } from 'node:url';
import { transform } from 'sucrase';

const isTypeScript = (url: string): boolean => url.startsWith('file:') && /\.m?ts$/.test(new URL(url).pathname);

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
  if (!isTypeScript(url)) return next(url, context);
  const filePath = fileURLToPath(url);
  const { code } = transform(await readFile(filePath, 'utf8'), {
    transforms: ['typescript'],
    disableESTransforms: true,
    filePath,
  });
  return { format: 'module', source: code, shortCircuit: true };
};
