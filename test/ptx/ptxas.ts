/** Assembles PTX with NVIDIA's `ptxas`, if that is on the PATH. Modules go many to a run, since starting it is the cost. */
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { either as E } from 'fp-ts';
import type { Kernel } from 'isokernel';
import { printPtx, type PtxOptions, type PtxArch } from 'isokernel/ptx';
import { someStatement } from '../../src/passes/lower/search.js';

/** CI installs it, and there a test that skips for want of it fails. */
export const hasPtxas = spawnSync('ptxas', ['--version']).status === 0;

export const testedTargets: PtxArch[] = ['sm_75', 'sm_80', 'sm_90'];

export const ptxOf = (kernel: Kernel, options?: PtxOptions): string =>
  E.getOrElseW((error) => {
    throw error;
  })(printPtx(kernel, { arch: 'sm_80', ...options }));

/** Answers with what ptxas printed, and throws that with the lines at fault if it fails. */
export function ptxas(text: string, ...flags: string[]): string {
  const folder = mkdtempSync(join(tmpdir(), 'ptxas-'));
  try {
    writeFileSync(join(folder, 'in.ptx'), text);
    const args = [`-arch=${text.match(/\.target (\w+)/)![1]}`, ...flags, 'in.ptx'];
    const { status, stderr, error } = spawnSync('ptxas', args, { cwd: folder, encoding: 'utf8' });
    if (error !== undefined) throw error;
    if (status === 0) return stderr;
    const lines = text.split('\n');
    throw new Error(stderr.replace(/line (\d+);.*/g, (message, line) => `${message}\n${lines[line - 1]}`));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** What an optimised kernel takes, for each invocation. */
export function resourcesOf(text: string) {
  const report = ptxas(text, '-v');
  const figure = (what: string) => Number(report.match(new RegExp(`(\\d+) ${what}`))![1]);
  return { registers: figure('registers'), stack: figure('bytes stack frame'), spilled: figure('bytes spill stores') };
}

/** Joins modules that declare the same version and target, with their symbols made distinct. */
export function assembleAll(texts: Iterable<string>) {
  const batches = new Map<string, string[]>();
  for (const text of new Set(texts)) {
    const [header, body] = text.split(/(?<=\.address_size 64)/) as [string, string];
    const batch = batches.get(header) ?? [];
    batch.push(body.replace(/\b(\w+_kernel|\w+_table\d+|workgroup|spare\d+)\b/g, `$1_${batch.length}`));
    batches.set(header, batch);
  }
  for (const [header, bodies] of batches) ptxas(header + bodies.join(''), '-O0');
}

/** A kernel's text for each tested target, but those whose limits it is over. */
export const printAll = (kernel: Kernel): string[] =>
  [...testedTargets, ...(someStatement(kernel, ({ kind }) => kind === 'tileProduct') ? ['sm_90a' as const] : [])]
    .map((target) => printPtx(kernel, { arch: target, debug: target === 'sm_80' }))
    .flatMap((printed) => (E.isRight(printed) ? [printed.right] : []));
