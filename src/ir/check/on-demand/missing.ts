/** What a kernel asks of a device that lacks subgroups, wide ones, a language extension or forward progress. */
import { byteSize, roundUp } from '../../../types/layout.js';
import { lacks, subgroupSizeOf, type Abilities } from '../../abilities.js';
import { overlayOf } from '../../analysis/overlay.js';
import { symbolsOf } from '../../analysis/symbols.js';
import type { Finding } from '../../finding.js';
import { invocationsOf, type Kernel } from '../../kernel.js';
import type { Id, SourceLocation, Statement } from '../../statement.js';
import { walkKernel } from '../../traversal/walk.js';
import { readsSubgroupId } from '../screening.js';
import { attempt, refuse } from '../refusal.js';

function firstStatement(kernel: Kernel, test: (statement: Statement) => boolean): Statement | undefined {
  let found: Statement | undefined;
  walkKernel(kernel, (statement) => (found ??= test(statement) ? statement : undefined));
  return found;
}

/** A tile product shuffles a factor that the invocations hold. */
const exchangesValues = (statement: Statement): boolean =>
  statement.kind === 'subgroup' || (statement.kind === 'tileProduct' && typeof statement.left === 'number');

/** The most workgroup memory that lower/subgroups.ts or lower/subgroup-ids.ts adds, and the first statement that needs it. */
export function emulationOf(
  kernel: Kernel,
  abilities: Abilities,
): { readonly of: string; readonly bytes: number; readonly at: SourceLocation | undefined } | undefined {
  const invocations = invocationsOf(kernel);
  if (abilities.subgroupSize === undefined) {
    const use = firstStatement(kernel, exchangesValues);
    return use && { of: 'subgroup operations', bytes: roundUp(4 * invocations, 16) + 32, at: use.at };
  }
  const use = lacks(abilities, 'subgroup_id') ? firstStatement(kernel, readsSubgroupId) : undefined;
  return use && { of: 'subgroupId', bytes: roundUp(invocations / 8, 16) + 16, at: use.at ?? kernel.at };
}

/** The first statement that reads a storage texture, or waits for writes to one. */
const storageTextureRead = (kernel: Kernel): Statement | undefined =>
  firstStatement(kernel, (statement) =>
    statement.kind === 'textureLoad'
      ? kernel.globals.some(
          (global) => global.id === statement.texture && 'format' in global && global.format !== undefined,
        )
      : statement.kind === 'barrier' && statement.scope === 'texture',
  );

/**
 * The first team that is wider than a subgroup, or `shuffleXor` whose constant mask leaves every lane's. A bare shuffle
 * in a branch, or either in a kernel that reads the size, may be meant for other devices alone.
 */
function strayShuffle(kernel: Kernel, size: number): Statement | undefined {
  const wide = new Set<Id | undefined>();
  const search = (body: readonly Statement[]): Statement | undefined => {
    for (const each of body) {
      if (each.kind === 'constant' && each.value >= size) wide.add(each.id);
      if (each.kind === 'subgroup' && each.op === 'shuffleXor' && wide.has(each.args[1])) return each;
      const inner = each.kind === 'block' || each.kind === 'for' ? search(each.body) : undefined;
      if (inner !== undefined) return inner;
    }
    return undefined;
  };
  const stray =
    firstStatement(kernel, ({ at }) => at !== undefined && 'lanes' in at && Number(at.lanes) > size) ??
    search(kernel.body);
  const readsSize = (each: Statement): boolean => each.kind === 'builtin' && each.name === 'subgroupSize';
  return stray !== undefined && firstStatement(kernel, readsSize) === undefined ? stray : undefined;
}

/** The workgroup memory that lower/memory/overlay.ts saves, on a device with subgroup matrices and no tile products. */
function overlaidBytes(kernel: Kernel, { f16, matrices, tileInvocations }: Abilities): number {
  if (!f16 || matrices.length === 0 || tileInvocations !== undefined) return 0;
  const fills = (each: Statement): boolean =>
    each.kind === 'tileLoad' ||
    (each.kind === 'store' && each.view === 'wide' && symbolsOf(kernel).types.get(each.value) === 'vec4<f16>');
  const found = overlayOf(kernel, fills);
  return found === undefined ? 0 : byteSize(found.sums.type);
}

/** Adds to `findings`, and answers how much of the `declared` workgroup memory counts against the limit. */
export function checkMissing(kernel: Kernel, abilities: Abilities, declared: number, findings: Finding[]): number {
  const report = (at: SourceLocation | undefined, message: string): void =>
    attempt(findings, at, () => refuse(message));
  const limit = abilities.limits.workgroupMemory;
  const bytes = declared - (declared > limit ? overlaidBytes(kernel, abilities) : 0);
  const emulation = bytes <= limit ? emulationOf(kernel, abilities) : undefined;
  if (emulation !== undefined && bytes + emulation.bytes > limit)
    report(
      emulation.at ?? kernel.at,
      `The kernel needs ${bytes + emulation.bytes} bytes of workgroup memory, ${emulation.bytes} of them to emulate ${emulation.of}, but this device's workgroupMemory limit is ${limit}: use smaller tiles, or do without ${emulation.of}`,
    );
  const access = lacks(abilities, 'readonly_and_readwrite_storage_textures') ? storageTextureRead(kernel) : undefined;
  if (access !== undefined)
    report(
      access.at,
      "The kernel reads a storage texture, but this device lacks WGSL's readonly_and_readwrite_storage_textures: read a sampled texture, and write another",
    );
  if (kernel.waitsOnWorkgroups === true && !abilities.forwardProgress)
    report(
      kernel.at,
      'The kernel waitsOnWorkgroups, but this device does not promise forwardProgress: use several dispatches',
    );
  const size = abilities.subgroupSize?.max ?? subgroupSizeOf(abilities);
  const shuffle = strayShuffle(kernel, size);
  const message = `This team or shuffle needs more than ${size} lanes, which is this device's largest subgroupSize: take the width from abilities.subgroupSize, or use workgroupReduce`;
  if (shuffle !== undefined) attempt(findings, shuffle.at, () => refuse(message, { kind: 'inactive-lane' }));
  return bytes;
}
