/** A shader file under one case: its defines, constants and sweeps, and its reading at each point of the sweep. */
import {
  type Choice,
  countTilings,
  type Point,
  pointKey,
  tilingsIn,
  type TilingSpace,
} from '../../src/family/space.js';
import { remembered } from '../../src/ir/cached.js';
import type { IncludeResolver } from '../../src/wgsl/syntax/preprocess.js';
import { readShader, type Shader } from '../../src/wgsl/read.js';
import { identifier, linesOf, withoutComments } from '../../src/wgsl/syntax/text.js';
import { InputError } from '../target.js';
import type { Case } from './decode.js';
import { noSuch } from './field.js';

const mostTilings = 4096;

/** Settings from flags or options, which override the case file's. */
export interface Settings {
  readonly defines?: Point | undefined;
  readonly sweep?: TilingSpace | undefined;
  readonly tiling?: Point | undefined;
  readonly entry?: string | undefined;
  readonly waitsOnWorkgroups?: boolean | undefined;
}

function overrideValue(name: string, choice: Choice): number {
  const value =
    choice === 'true' ? 1 : choice === 'false' ? 0 : Number(String(choice).replace(/^(?!0x)(.*\d\.?)[iufh]$/, '$1'));
  if (typeof choice === 'boolean') return Number(choice);
  if (choice === '' || !Number.isFinite(value))
    throw new InputError(`The override ${name} takes a number, not "${choice}".`);
  return value;
}

const overrideDeclaration = new RegExp(String.raw`\boverride\s+(${identifier})`, 'gu');

const overridesIn = (shaders: readonly Shader[]): string[] => [
  ...new Set(shaders.flatMap(({ overrides }) => overrides)),
];

/** The overrides, and the macros that the text consults. */
const settableIn = (shaders: readonly Shader[]): string[] => [
  ...new Set([...overridesIn(shaders), ...shaders.flatMap(({ macros }) => [...(macros?.consulted ?? [])])]),
];

export class Variants {
  readonly sweep: TilingSpace;
  /** For `run` and `emit`: each swept name's own value if it is given one, or else its first. */
  readonly single: Point;
  private readonly settings = new Map<string, Choice>();
  private readonly overrides = new Set<string>();
  private readonly include: IncludeResolver;
  private readonly shaders = new Map<string, Shader>();

  constructor(
    private readonly file: string,
    private readonly text: string,
    private readonly testCase: Case,
    private readonly options: Settings,
  ) {
    const texts = new Map([[file, text]]);
    const find = testCase.files.include(testCase.include);
    this.include = (name, from) => {
      const found = find(name, from);
      if (found !== undefined) texts.set(found.file, found.text);
      return found;
    };
    const sweep = new Map([...testCase.sweep].map(([name, { value }]) => [name, value]));
    for (const [name, { value }] of [...testCase.defines, ...testCase.constants]) this.settings.set(name, value);
    for (const [name, value] of Object.entries(options.defines ?? {})) {
      this.settings.set(name, value);
      sweep.delete(name);
    }
    for (const [name, values] of Object.entries(options.sweep ?? {})) sweep.set(name, values);
    this.sweep = Object.fromEntries([...sweep].map(([name, values]) => [name, [...new Set(values)]]));
    if (countTilings(this.sweep) > mostTilings)
      throw new InputError(
        `The sweeps multiply to ${countTilings(this.sweep)} tilings, and the limit is ${mostTilings}.`,
      );
    const own = [...sweep].map(([name, [first]]) => [name, this.settings.get(name) ?? (first as Choice)]);
    this.single = { ...(Object.fromEntries(own) as Point), ...options.tiling };

    // Only the source says whether a name is a macro or an override, so preprocess it once to find every include.
    for (const name of testCase.constants.keys()) this.overrides.add(name);
    this.read(this.single);
    for (const each of texts.values())
      for (const [, name = ''] of withoutComments(linesOf(each).join('\n')).code.matchAll(overrideDeclaration))
        if (!testCase.defines.has(name)) this.overrides.add(name);
  }

  private read(tiling: Point): Shader {
    const settings = Object.entries({ ...Object.fromEntries(this.settings), ...tiling });
    const isOverride = (name: string): boolean => this.overrides.has(name) || /^\d+$/.test(name);
    return readShader(this.text, {
      file: this.file,
      include: this.include,
      waitsOnWorkgroups: this.options.waitsOnWorkgroups ?? this.testCase.waitsOnWorkgroups,
      defines: Object.fromEntries(settings.filter(([name]) => !isOverride(name))),
      constants: Object.fromEntries(
        settings.filter(([name]) => isOverride(name)).map(([name, value]) => [name, overrideValue(name, value)]),
      ),
      entry: this.options.entry ?? this.testCase.entry,
    });
  }

  /** It is read once for each tiling. */
  at(tiling: Point): Shader {
    return remembered(this.shaders, pointKey(tiling), () => this.read(tiling));
  }

  /** Every point of the sweep, led by the one that the case itself gives, which the others are compared with. */
  tilings(): Point[] {
    const all = tilingsIn(this.sweep);
    const spelt = (value: Choice | undefined): string => String(value).replace(/(\d)[iu]$/, '$1');
    const distance = (tiling: Point): number =>
      Object.keys(tiling).filter((name) => spelt(tiling[name]) !== spelt(this.single[name])).length;
    const first = all.reduce((best, tiling) => (distance(tiling) < distance(best) ? tiling : best));
    return [first, ...all.filter((tiling) => tiling !== first)];
  }

  private parsedAt(tilings: readonly Point[]): Shader[] {
    return tilings.map((tiling) => this.at(tiling)).filter(({ isParsed }) => isParsed);
  }

  /** Refuses an entry point or a constant that the shader lacks, and a sweep that would change nothing. */
  assertNames(tilings: readonly Point[]): void {
    const shaders = this.parsedAt(tilings);
    if (shaders.length === 0) return;
    const [{ entry }, entries] = [this.options, [...new Set(shaders.flatMap((shader) => shader.entries))]];
    if (entry !== undefined && entries.length > 0 && !entries.includes(entry))
      throw new InputError(`In ${this.file} ${noSuch('compute entry point', entry, entries)}.`);
    const overrides = overridesIn(shaders);
    for (const [name, { field }] of this.testCase.constants)
      if (!overrides.includes(name))
        field.refuse(`${noSuch('override', name, overrides)}. A macro's value goes in defines`);
    const known = settableIn(shaders);
    const idle = Object.keys(this.single).find((name) => !known.includes(name));
    if (idle !== undefined)
      throw new InputError(`Cannot vary ${idle}: in ${this.file} ${noSuch('macro or override', idle, known)}.`);
  }

  /** A note for each given define that changes nothing at these tilings. */
  idleDefines(tilings: readonly Point[]): string[] {
    const shaders = this.parsedAt(tilings);
    if (shaders.length === 0) return [];
    const known = settableIn(shaders);
    return Object.keys(this.options.defines ?? {})
      .filter((name) => !known.includes(name))
      .map((name) => `Defining ${name} changes nothing: in ${this.file} ${noSuch('macro or override', name, known)}.`);
  }
}
