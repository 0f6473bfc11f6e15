/**
 * Remakes test/llama/expected from llama.cpp: `npx tsx test/llama/reference/remake.ts PREFIX`. The prefix has llama.cpp's
 * include and lib folders, and `cc` must be on the path.
 */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { digest, expectedPath } from './expected.js';
import { modelFile, modelNames } from './models.js';
import { texts } from './vocabulary.js';

const [PROMPT, COUNT] = ["It's the cat's hat: 1234 zebra", 8];

if (process.argv[2] === undefined) throw new Error("Give the folder that has llama.cpp's include and lib.");
const [prefix, folder] = [resolve(process.argv[2]), mkdtempSync(join(tmpdir(), 'isokernel-'))];
const [program, model] = [join(folder, 'ask'), join(folder, 'model.gguf')];
const ask = (...args: string[]) => JSON.parse(execFileSync(program, [model, ...args], { stdio: 'pipe' }).toString());
try {
  const flags = [`-I${prefix}/include`, `-L${prefix}/lib`, `-Wl,-rpath,${prefix}/lib`, '-lllama'];
  execFileSync('cc', [join(import.meta.dirname, 'ask.c'), '-o', program, ...flags], { stdio: 'inherit' });
  for (const name of modelNames) {
    writeFileSync(model, modelFile(name, { decoded: true }));
    const { bytes, ...vocabulary } = ask('vocabulary', ...texts);
    const tokens = ask('decode', PROMPT, String(COUNT), expectedPath(`${name}.logits.f32`));
    const expected = {
      version: 1,
      model: digest(modelFile(name)),
      prompt: PROMPT,
      count: COUNT,
      tokens,
      bytes: digest(bytes),
      ...vocabulary,
    };
    writeFileSync(expectedPath(`${name}.json`), `${JSON.stringify(expected, null, 2)}\n`);
  }
} finally {
  rmSync(folder, { recursive: true });
}
