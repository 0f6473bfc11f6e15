/** A Vite plugin that serves `docs/` as pages under `manual/`, so that the playground's links work wherever it is hosted. */
import { readdirSync, readFileSync } from 'node:fs';
import { Marked } from 'marked';
import type { Plugin } from 'vite';

const docs = new URL('../docs/', import.meta.url);
const types: Readonly<Record<string, string>> = { html: 'text/html', png: 'image/png', svg: 'image/svg+xml' };

const markdown = new Marked({
  renderer: {
    heading({ tokens, text, depth }) {
      const id = text
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-');
      return `<h${depth} id="${id}">${this.parser.parseInline(tokens)}</h${depth}>\n`;
    },
    // The rest of the repository is not served.
    link({ href, tokens }) {
      const text = this.parser.parseInline(tokens);
      return href.startsWith('../') ? text : `<a href="${href.replace(/^([\w-]+)\.md/, '$1.html')}">${text}</a>`;
    },
  },
});

const page = (body: string): string => `<!doctype html>
<html lang="en">
<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>isokernel manual</title><link rel="icon" href="data:,">
<style>
  body { max-width: 54rem; margin: auto; padding: 1rem; font: 16px/1.55 system-ui, sans-serif; }
  :root { color-scheme: dark light; }
  pre, table { display: block; overflow-x: auto; }
  pre { padding: 1em; background: #8882; }
  td, th { padding: 0.3em 0.7em; border-bottom: 1px solid #8884; text-align: left; vertical-align: top; }
  img { max-width: 100%; }
</style>
${body}</html>`;

/** Each file by its name under `manual/`. */
const files = (): Map<string, () => string | Uint8Array> =>
  new Map(
    readdirSync(docs, { withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ name }) => {
        const bytes = (): Buffer => readFileSync(new URL(name, docs));
        const rendered = (): string => page(markdown.parse(bytes().toString(), { async: false }));
        return [name.replace(/\.md$/, '.html'), name.endsWith('.md') ? rendered : bytes];
      }),
  );

export const manual = (): Plugin => ({
  name: 'manual',
  configureServer({ middlewares }) {
    middlewares.use('/manual', ({ url = '' }, response, next) => {
      const contents = files().get(url.slice(1));
      if (contents === undefined) return next();
      response.setHeader('Content-Type', types[url.split('.').at(-1) ?? ''] ?? 'text/plain').end(contents());
    });
  },
  generateBundle() {
    for (const [name, contents] of files())
      this.emitFile({ type: 'asset', fileName: `manual/${name}`, source: contents() });
  },
});
