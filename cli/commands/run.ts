/** `isokernel run`: runs a target once on each back end named, and prints or saves what the first one gave. */
import { eachLeaf } from '../../laws/compare/leaves.js';
import { encodeNpy } from '../../src/formats/npy.js';
import { viewOf } from '../../src/formats/source.js';
import { orInvalid } from '../../src/gpu/buffer.js';
import { withDevice } from '../../src/gpu/gpu.js';
import { run as runProgram } from '../../src/gpu/run.js';
import { type Finding, showFinding } from '../../src/ir/finding.js';
import { isStruct, containsType, partCount, partType, showType } from '../../src/types/inspect.js';
import { runtimeLength } from '../../src/types/layout.js';
import { readScalar, unpack } from '../../src/types/pack.js';
import type { Scalar, Type } from '../../src/types/type.js';
import { executorFor, findBackends } from '../backends.js';
import { findingJson, findingsOf, Status } from '../failure.js';
import { writeWhole } from '../files.js';
import type { Backend, Options } from '../options.js';
import { InputError, type Output, type Target } from '../target.js';
import { notify, print, printJson, showProgress } from '../terminal.js';

type Outputs = Readonly<Record<string, Output>>;

interface Run {
  readonly backend: Backend;
  readonly outputs: Outputs;
  readonly findings: readonly Finding[];
}

async function runOn(backend: Backend, target: Target, options: Options): Promise<Run> {
  showProgress(`Running ${target.name} on ${backend}`);
  const findings: Finding[] = [];
  const executor = await executorFor(backend, options, {
    onFinding: (finding) => findings.push(finding),
    onPrint: notify,
    debug: true,
  });
  const result = await runProgram(executor)(withDevice((device) => target.run(device)))();
  if (result._tag === 'Right') return { backend, outputs: result.right, findings };
  if (findingsOf(result.left).length === 0) throw result.left;
  return { backend, outputs: {}, findings: [...findings, ...findingsOf(result.left)] };
}

/** Only the evaluator has findings, so it is the default for a user's kernel. The last back end is the fastest. */
async function backendsFor({ trusted }: Target, options: Options): Promise<Backend[]> {
  const asksEvaluator = (options.limits ?? options.subgroupSize ?? options.assume) !== undefined;
  if (options.on === undefined && (trusted !== true || asksEvaluator)) return ['cpu'];
  const present = (await findBackends(options)).present.map(({ backend }) => backend);
  return options.on === undefined ? present.slice(-1) : present;
}

const valueOf = ({ type, bytes }: Output): unknown => orInvalid(unpack(type, bytes), 'Cannot read an output');

const SHOWN = 16;

/** The fewest digits that tell an f32 from its neighbours. */
function shortest(value: number): string {
  for (let digits = 1; digits < 9; digits++) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) return String(rounded);
  }
  return Number.isFinite(value) ? String(Number(value.toPrecision(9))) : String(value);
}

function show(value: unknown): string {
  if (typeof value === 'number')
    return Number.isInteger(value) && Math.abs(value) <= 2 ** 32 ? String(value) : shortest(value);
  if (typeof value !== 'object' || value === null) return String(value);
  if (!Array.isArray(value) && !ArrayBuffer.isView(value)) {
    return `{ ${Object.entries(value)
      .map(([name, member]) => `${name}: ${show(member)}`)
      .join(', ')} }`;
  }
  const list = value as readonly unknown[];
  const rest = list.length > SHOWN ? [`and ${list.length - SHOWN} more`] : [];
  return `[${[...Array.from(list.slice(0, SHOWN), show), ...rest].join(', ')}]`;
}

/** The lengths of a type's nested arrays, matrices and vectors. */
const dimensionsOf = (type: Type | undefined, length: number): number[] =>
  type === undefined || partType(type) === undefined
    ? []
    : [partCount(type) ?? length, ...dimensionsOf(partType(type), 0)];

function npyOf(name: string, { type, bytes, shape }: Output): Uint8Array {
  const length = runtimeLength(type, bytes.length);
  let scalar = 'f32' as Scalar;
  const element = (part: Type): Type => (partType(part) === undefined ? part : element(partType(part) as Type));
  eachLeaf(element(type), 0, (_, leaf) => (scalar = leaf));
  if (containsType(type, isStruct) || scalar === 'u64') {
    throw new InputError(`${name} is ${showType(type)}, which --output cannot write as .npy. --json prints it.`);
  }
  const dimensions = dimensionsOf(type, length);
  const Values = scalar === 'u32' ? Uint32Array : scalar === 'i32' ? Int32Array : Float32Array;
  const values = new Values(dimensions.reduce((product, size) => product * size, 1));
  const view = viewOf(bytes);
  let next = 0;
  eachLeaf(type, length, (offset) => (values[next++] = Number(readScalar(view, offset, scalar))));
  return encodeNpy(values, shape === undefined ? dimensions : [...shape, ...dimensions.slice(1)]);
}

async function save(outputs: Outputs, path: string, chosen: string | undefined): Promise<string> {
  const entries = Object.entries(outputs).filter(([name]) => name === (chosen ?? name));
  const [name, output] = entries[0] ?? [];
  if (name === undefined || output === undefined || entries.length > 1) {
    throw new InputError(`--buffer must name the output to save: one of ${Object.keys(outputs).join(', ')}.`);
  }
  await writeWhole(path, npyOf(name, output));
  return name;
}

export async function run(target: Target, options: Options): Promise<Status> {
  if (options.buffer !== undefined && options.output === undefined) throw new InputError('--buffer needs --output.');
  const runs: Run[] = [];
  for (const backend of await backendsFor(target, options)) runs.push(await runOn(backend, target, options));
  const findings = runs.flatMap((each) => each.findings);
  const ok = findings.every(({ warning }) => warning === true);
  const first = runs[0]?.outputs ?? {};
  const saved =
    options.output !== undefined && (ok || Object.keys(first).length > 0)
      ? await save(first, options.output, options.buffer)
      : undefined;

  if (options.json === true) {
    const buffersOf = (outputs: Outputs): object =>
      Object.fromEntries(Object.entries(outputs).map(([name, output]) => [name, valueOf(output)]));
    const [main, ...others] = runs.map(({ backend, outputs }) => ({ backend, buffers: buffersOf(outputs) }));
    printJson({
      ok,
      ...main,
      findings: findings.map(findingJson),
      output: options.output,
      ...(others.length > 0 && { others }),
    });
  } else {
    for (const { backend, outputs } of runs) {
      print(`${target.name} on ${backend}`);
      for (const [name, output] of Object.entries(outputs)) {
        const size = output.shape === undefined ? '' : ` (${output.shape.join('x')})`;
        print(`  ${name}${size} = ${show(valueOf(output))}`);
      }
    }
    if (saved !== undefined) print(`Saved ${saved} to ${options.output}`);
    for (const finding of findings) print(showFinding(finding));
  }
  return ok ? Status.fine : Status.fault;
}
