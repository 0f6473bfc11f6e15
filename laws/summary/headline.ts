/** A report's verdict, in words that claim no more than what ran. */
import { pointKey } from '../../src/family/space.js';
import type { Coverage, Report } from '../report.js';

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

const span = ([least, greatest]: readonly [number, number]): string =>
  least === greatest ? String(least) : `${least} to ${greatest}`;

/** Each size as it was reached, beside what was declared. */
export const sizesOf = ({ sizes, whole, declared }: Coverage): string[] =>
  Object.entries(declared).map(([name, range]) => {
    const reached = sizes[name];
    if (reached === undefined) return `${name} none of ${span(range)}`;
    const sampled = (whole[name] ?? 0) < reached[1] ? ` (sampled past ${whole[name] ?? 0})` : '';
    if (range[0] === range[1]) return `${name} ${span(reached)}${sampled}`;
    return `${name} ${span(reached)} ${span(reached) === span(range) ? 'as declared' : `of ${span(range)}`}${sampled}`;
  });

/** `isSpecified`: whether a specification or a predicate decided anything. */
export function headlineOf(
  { ok, tilings, laws, coverage }: Omit<Report, 'verdict' | 'headline'>,
  isSpecified: boolean,
): Pick<Report, 'verdict' | 'headline'> {
  const { tried, possible } = coverage.tilings;
  if (!ok) {
    const failing = new Set(tilings.flatMap((row) => (row.ok ? [] : [pointKey(row.tiling)]))).size;
    return {
      verdict: 'broken',
      headline: failing > 0 && tried > 1 ? `${failing} of ${tried} tilings break a law` : 'a law is broken',
    };
  }
  // A kernel with no tilings to choose from has one, which is no news.
  const hasTilings = tilings.some(({ tiling }) => Object.keys(tiling).length > 0);
  const reached = [...(hasTilings ? [`${tried} of ${counted(possible, 'tiling')}`] : []), ...sizesOf(coverage)];
  const ran = reached.join('; ') || counted(coverage.cases, 'case');
  if (isSpecified) {
    const rest =
      coverage.unspecified.length === 0 ? '' : `, with no specification of ${coverage.unspecified.join(', ')}`;
    return { verdict: 'holds', headline: `the laws hold${rest}: ${ran}` };
  }
  if (laws.device.passed > 0) return { verdict: 'holds', headline: `the laws hold, with no specification: ${ran}` };
  const why =
    coverage.elements.outside > 0
      ? ", as all lay outside the specification's domain"
      : laws.specification.passed > 0
        ? ' but against one another'
        : '';
  return { verdict: 'unchecked', headline: `no fault was found, and results were not checked${why}: ${ran}` };
}
