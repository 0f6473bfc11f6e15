/** One tiling up close: its printed text, and its buffers with what the laws said of each scalar. */
import { either as E } from 'fp-ts';
import type { GpuError } from 'isokernel';
import { printPtx } from 'isokernel/ptx';
import { printWgsl } from 'isokernel/wgsl';
import type { WgslCase } from '../../laws/case-file/family.js';
import { equal } from '../../laws/compare/comparison.js';
import { elementsIn } from '../../laws/judge/verdict.js';
import { type BufferDescription, describedIn, roleOf, typeOf } from '../../src/family/buffers.js';
import { type Point, pointKey, showPoint } from '../../src/family/space.js';
import { kernelOf } from '../../src/ir/source.js';
import { type CheckedTiling, type Column, type Detail, Mark, type Shown } from './protocol.js';
import type { Kept, KeptRun } from './record.js';
import { Scalars } from './scalars.js';

/** What a run was held to: the values that `expect` gives, or another run. */
interface Authority {
  readonly name: string;
  readonly run?: KeptRun;
}

const titled = (title: string, { subgroupSize }: KeptRun): string =>
  subgroupSize === undefined ? title : `${title}, subgroups of ${subgroupSize}`;

function marksOf(
  scalars: Scalars,
  name: string,
  run: KeptRun,
  authority: Authority | undefined,
  isFailed: boolean,
): Column['marks'] {
  const bytes = run.outputs[name] as Uint8Array;
  if (isFailed) {
    // A texture's are by its packed texels, which need not line up with its channels.
    const masks = run.verdicts
      .flatMap((verdict) => (verdict.outcome === 'failed' ? (verdict.wrongScalars?.[name] ?? []) : []))
      .filter(({ length }) => length === bytes.length >> 1);
    const markAt = (offset: number): number =>
      masks.some((mask) => mask[offset >> 1] === 1) ? Mark.wrong : Mark.unblamed;
    return masks.length === 0 ? undefined : Uint8Array.from(scalars.offsets, markAt);
  }
  if (authority === undefined || run.verdicts.every(({ outcome }) => outcome === 'empty')) return undefined;
  const isOpen = run.verdicts.some((verdict) => verdict.outcome === 'undecided' || elementsIn(verdict).undecided > 0);
  const other = authority.run?.outputs[name];
  if (other === undefined) return new Uint8Array(scalars.length).fill(isOpen ? Mark.unblamed : Mark.expected);
  const [mine, theirs] = [scalars.in(bytes), scalars.in(other)];
  return Uint8Array.from(scalars.offsets, (_, index) =>
    equal(mine.at(index) ?? NaN, theirs.at(index) ?? NaN) ? Mark.same : isOpen ? Mark.open : Mark.close,
  );
}

function outputOf(name: string, description: BufferDescription, kept: Kept, { tiling, state }: CheckedTiling): Shown {
  const { evaluator, gpu, reference, unspecified, inputs } = kept;
  const buffer = { name, type: typeOf(description), hasSentinels: roleOf(description) === 'output' };
  const scalars = new Scalars(buffer, inputs[name]?.length ?? 0);
  const isExpected = !unspecified.includes(name);
  const nameOf = (at: Point): string => (pointKey(at) === pointKey(tiling) ? 'Evaluator' : showPoint(at));
  const first = reference && { name: titled(nameOf(reference.tiling), reference.run), run: reference.run };
  const expected = { name: '"expect"' };

  function columnOf(title: string, run: KeptRun | undefined, authority: Authority | undefined): Column[] {
    const bytes = run?.outputs[name];
    if (run === undefined || bytes === undefined) return [];
    const marks = marksOf(scalars, name, run, authority, state === 'failed');
    const against =
      authority === undefined
        ? 'where "outputs" must be written'
        : `against ${authority.name.replace(/^Evaluator/, 'the evaluator')}`;
    if (marks !== undefined) return [{ title: titled(title, run), bytes, marks, caption: against }];
    const caption =
      state === 'failed'
        ? 'No value is singled out: the findings say what failed.'
        : gpu === undefined
          ? 'Nothing was there to compare these values with.'
          : '';
    return [{ title: titled(title, run), bytes, caption }];
  }

  const firstBytes = isExpected ? undefined : first?.run.outputs[name];
  const onGpu = evaluator && { name: isExpected ? 'the evaluator and "expect"' : 'the evaluator', run: evaluator };
  return {
    ...buffer,
    columns: [
      ...columnOf('Evaluator', evaluator, isExpected ? expected : first),
      ...columnOf('GPU', gpu, onGpu ?? expected),
    ],
    reference: first && firstBytes && { title: first.name, bytes: firstBytes, caption: '' },
  };
}

export function detailOf({ family, sourceAt }: WgslCase, checked: CheckedTiling, kept: Kept | undefined): Detail {
  const kernel = kernelOf(sourceAt(checked.tiling));
  const printed = (print: typeof printWgsl | typeof printPtx): string =>
    kernel === undefined
      ? '// The shader is refused at this tiling.'
      : E.getOrElse((error: GpuError) => `/* ${error.message} */`)(print(kernel));
  const [outputs, inputs]: [Shown[], Shown[]] = [[], []];
  for (const [name, description] of describedIn(family.buffers({}))) {
    const [role, bytes] = [roleOf(description), kept?.inputs[name]];
    if (kept === undefined || bytes === undefined) continue;
    if (role !== 'input') outputs.push(outputOf(name, description, kept, checked));
    const columns = [{ title: 'Before the run', bytes, caption: '' }];
    if (role !== 'output') inputs.push({ name, type: typeOf(description), hasSentinels: false, columns });
  }
  return {
    wgsl: printed(printWgsl),
    ptx: printed(printPtx),
    outputs: outputs.filter(({ columns }) => columns.length > 0),
    inputs,
  };
}
