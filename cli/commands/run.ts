/** `isokernel run`: runs a target once on each back end named, and prints or saves what the first one gave. */
import { withDevice } from '../../src/gpu/gpu.js';
import { run as runProgram } from '../../src/gpu/run.js';
import { type Finding, showFinding } from '../../src/ir/finding.js';
import { fewestDigits } from '../../src/ir/operations/printed.js';
import { executorFor, findBackends } from '../backends.js';
import { findingJson, findingsOf, reportFailure, Status } from '../failure.js';
import { lazyValueOf } from '../../laws/case-file/lazy.js';
import type { Backend, Options } from '../options.js';
import { saverFor } from '../output.js';
import type { OnReady, Output, Results, Target } from '../target.js';
import { notify, print, printLongJson, showProgress } from '../terminal.js';
import { mapValues } from '../../src/types/records.js';

interface BackendRun extends Results {
  readonly backend: Backend;
  readonly findings: readonly Finding[];
}

async function runOn(backend: Backend, target: Target, options: Options, onReady?: OnReady): Promise<BackendRun> {
  showProgress(`Running ${target.name} on ${backend}`);
  const findings: Finding[] = [];
  const accept = [...(target.accept ?? []), ...(options.accept ?? [])];
  const handlers = { onFinding: (finding: Finding) => findings.push(finding), onPrint: notify, debug: true };
  const executor = await executorFor(backend, { ...options, accept }, handlers);
  const result = await runProgram(executor)(withDevice((device) => target.run(device, onReady)))();
  if (result._tag === 'Right') return { backend, ...result.right, findings };
  if (findingsOf(result.left).length === 0) throw result.left;
  return { backend, outputs: {}, findings: [...findings, ...findingsOf(result.left)] };
}

/** Only the evaluator has findings, so it is the default for a user's kernel. The last back end is the fastest. */
async function backendsFor({ trusted }: Target, options: Options): Promise<Backend[]> {
  const asksEvaluator =
    (options.limits ?? options.subgroupSize ?? options.assume ?? options.dispatchLimit) !== undefined;
  if (options.on === undefined && (trusted !== true || asksEvaluator)) return ['cpu'];
  const present = (await findBackends(options)).present.map(({ backend }) => backend);
  return options.on === undefined ? present.slice(-1) : present;
}

const valueOf = ({ type, bytes }: Output): unknown => lazyValueOf(type, bytes);

const SHOWN = 16;

function show(value: unknown): string {
  if (typeof value === 'number')
    return String(Number.isInteger(value) && Math.abs(value) <= 2 ** 32 ? value : fewestDigits(value));
  if (typeof value !== 'object' || value === null) return String(value);
  if (!Array.isArray(value) && !ArrayBuffer.isView(value)) {
    const members = Object.entries(value).map(([name, member]) => `${name}: ${show(member)}`);
    return `{ ${members.join(', ')} }`;
  }
  const list = value as readonly unknown[];
  const rest = list.length > SHOWN ? [`and ${list.length - SHOWN} more`] : [];
  return `[${[...Array.from(list.slice(0, SHOWN), show), ...rest].join(', ')}]`;
}

export async function run(target: Target, options: Options): Promise<Status> {
  const saver = saverFor(options);
  const runs: BackendRun[] = [];
  for (const backend of await backendsFor(target, options))
    runs.push(await runOn(backend, target, options, saver?.assertReady));
  const findings = runs.flatMap((each) => each.findings);
  const ok = findings.every(({ warning }) => warning === true);
  const first = runs[0]?.outputs ?? {};
  // The results are printed even if they cannot be saved.
  const saved = Object.keys(first).length > 0 ? await saver?.save(first).catch((error: Error) => error) : undefined;
  const error = saved instanceof Error ? saved.message : undefined;

  if (options.json === true) {
    const [main, ...others] = runs.map(({ backend, outputs, gradients }) => ({
      backend,
      buffers: mapValues(outputs, valueOf),
      gradients: gradients && mapValues(gradients, valueOf),
    }));
    await printLongJson({
      ok: ok && error === undefined,
      error,
      ...main,
      findings: findings.map(findingJson),
      output: typeof saved === 'string' ? options.output : undefined,
      ...(others.length > 0 && { others }),
    });
  } else {
    for (const { backend, outputs, gradients = {} } of runs) {
      print(`${target.name} on ${backend}`);
      for (const [name, output] of Object.entries(outputs)) {
        const size = output.shape === undefined ? '' : ` (${output.shape.join('x')})`;
        print(`  ${name}${size} = ${show(valueOf(output))}`);
      }
      for (const [name, gradient] of Object.entries(gradients))
        print(`  gradient of ${name} = ${show(valueOf(gradient))}`);
    }
    if (typeof saved === 'string') print(`Saved ${saved} to ${options.output}`);
    for (const finding of findings) print(showFinding(finding));
  }
  return saved instanceof Error ? reportFailure(saved, false) : ok ? Status.fine : Status.fault;
}
