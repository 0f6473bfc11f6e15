/** What is wrong, once for each place however many tilings show it. */
import type { Finding, SourceLocation } from 'isokernel';
import type { Report } from 'isokernel/laws';
import { showPoint } from '../../src/family/space.js';
import { element } from './dom.js';

export function findingsOf({ failures, warnings }: Report): Finding[] {
  const all = failures.flatMap(({ findings, message, tiling, subgroupSize, withoutSubgroups }): Finding[] => {
    const where = [
      showPoint(tiling),
      withoutSubgroups === true ? 'no subgroups' : subgroupSize === undefined ? '' : `subgroups of ${subgroupSize}`,
    ].filter((part) => part !== '');
    const found: readonly Finding[] = findings.length > 0 ? findings : [{ kind: 'mismatch', message }];
    return found.map((each) =>
      where.length === 0 ? each : { ...each, message: `${each.message} (${where.join(', ')})` },
    );
  });
  const placeOf = ({ kind, at, related }: Finding): string => `${kind} ${[at?.line, related?.line].sort().join()}`;
  return [...all, ...warnings].filter(
    (each, i, list) => list.findIndex((other) => placeOf(other) === placeOf(each)) === i,
  );
}

export const findingsView = (findings: readonly Finding[], reveal: (place: SourceLocation) => void): HTMLElement =>
  element(
    'ul',
    { className: 'findings' },
    ...findings.map(({ kind, message, warning, at, related }) => {
      const places = [at, related].filter((place): place is SourceLocation => place !== undefined && place.line > 0);
      const links = places.map((place) =>
        element('button', { className: 'link', onclick: () => reveal(place) }, `line ${place.line}`),
      );
      return element(
        'li',
        { className: warning === true ? 'warning' : '' },
        element('b', {}, kind),
        ...links,
        element('p', {}, message),
      );
    }),
  );
