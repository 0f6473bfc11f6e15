/** Models that lie in several files: a split GGUF, whose parts have numbered names, and safetensors shards, which an index lists. */
import { FormatError, quoted } from '../error.js';
import { isRecord, parseJson } from '../json.js';
import { type ByteSource, readExactly } from '../source.js';
import type { Held, MetadataValue } from '../tensor.js';

/** Opens one file by its name, from the folder of the file that the user named. */
export type OpenPart = (name: string, format: Held['format']) => Promise<Held>;

/** Several times the index of a model with 100,000 tensors. */
const LONGEST_INDEX = 2 ** 26;

/** Which part of a split GGUF a file is, counted from 1. */
export function splitOf({ format, metadata }: Held): { part: number; count: number } | undefined {
  const [index, count] = [metadata.get('split.no'), metadata.get('split.count')];
  if (format !== 'gguf' || typeof index !== 'number' || typeof count !== 'number' || count <= 1) return undefined;
  return { part: index + 1, count };
}

/** The whole model that the file `name` is a part of. Its metadata is in the first part. */
export async function joinSplit(name: string, given: Held, open: OpenPart): Promise<Held> {
  const { part: own = 1, count = 1 } = splitOf(given) ?? {};
  const ending = (part: number): string => `-${[part, count].map((n) => String(n).padStart(5, '0')).join('-of-')}.gguf`;
  if (!name.endsWith(ending(own)))
    throw new FormatError(
      `it is part ${own} of ${count} of a split model. The parts are found by name, so its own must end in ${ending(own)}.`,
    );
  const total = given.metadata.get('split.tensors.count');
  const parts: Held[] = [];
  for (let part = 1; part <= count; part++) {
    const other = name.slice(0, -ending(own).length) + ending(part);
    const held = part === own ? given : await open(other, 'gguf');
    const split = splitOf(held);
    if (split?.part !== part || split.count !== count || held.metadata.get('split.tensors.count') !== total)
      throw new FormatError(`by its own metadata, ${quoted(other)} is not part ${part} of ${count} of this model.`);
    parts.push(held);
  }
  const tensors = parts.flatMap((part) => part.tensors);
  if (total !== undefined && tensors.length !== total)
    throw new FormatError(`its ${count} parts hold ${tensors.length} tensors, and split.tensors.count is ${total}.`);
  return { ...(parts[0] as Held), tensors };
}

/** An index comes with a download, so it may name nothing outside its own folder. */
const staysInside = (name: string): boolean => !/^([/\\]|[a-z]+:|$)|(^|[/\\])\.\.([/\\]|$)/i.test(name);

async function readIndex(source: ByteSource): Promise<{ shardOf: Map<string, string>; notes: object }> {
  if (source.size > LONGEST_INDEX)
    throw new FormatError(`it is ${source.size} bytes of JSON, and the limit for an index is ${LONGEST_INDEX}.`);
  const parsed = parseJson(await readExactly(source, 0, source.size, 'the index'), '');
  if (parsed._tag === 'Left') throw new FormatError(parsed.left.message.replace(/^:/, 'line '));
  const { weight_map: map, metadata } = Object(parsed.right) as Record<string, unknown>;
  if (!isRecord(map))
    throw new FormatError('it is JSON with no weight_map, so it is not the index of a sharded safetensors model.');
  const shardOf = new Map<string, string>();
  for (const [tensor, shard] of Object.entries(map)) {
    if (typeof shard !== 'string' || !staysInside(shard))
      throw new FormatError(
        `its weight_map puts ${quoted(tensor)} in ${quoted(String(shard))}, which names no file in the index's folder.`,
      );
    shardOf.set(tensor, shard);
  }
  return { shardOf, notes: isRecord(metadata) ? metadata : {} };
}

/** The shards that an index lists. Where two hold the same name, the index says which counts. */
export async function joinShards(source: ByteSource, open: OpenPart): Promise<Held> {
  const { shardOf, notes } = await readIndex(source);
  const shards: Held[] = [];
  for (const name of [...new Set(shardOf.values())].sort()) {
    const shard = await open(name, 'safetensors');
    shards.push({ ...shard, tensors: shard.tensors.filter((tensor) => (shardOf.get(tensor.name) ?? name) === name) });
  }
  const tensors = shards.flatMap((shard) => shard.tensors);
  const found = new Set(tensors.map(({ name }) => name));
  for (const [tensor, shard] of shardOf)
    if (!found.has(tensor))
      throw new FormatError(`its weight_map puts ${quoted(tensor)} in ${quoted(shard)}, which has no such tensor.`);
  const own = Object.entries(notes).filter((pair): pair is [string, MetadataValue] => typeof pair[1] !== 'object');
  const metadata = new Map([...shards.flatMap((shard) => [...shard.metadata]), ...own]);
  return { format: 'safetensors', metadata, tensors };
}
