/** A list of findings, each with links to its lines. */
import type { Finding, SourceLocation } from 'isokernel';
import { element } from './dom.js';

export const findingsView = (findings: readonly Finding[], reveal: (place: SourceLocation) => void): HTMLElement =>
  element(
    'ul',
    { className: 'findings' },
    ...findings.map(({ kind, message, warning, accepted, at, related }) => {
      const places = [at, related?.line === at?.line ? undefined : related].filter(
        (place): place is SourceLocation => place !== undefined && place.line > 0,
      );
      const links = places.map((place) =>
        element('button', { className: 'link', onclick: () => reveal(place) }, `line ${place.line}`),
      );
      return element(
        'li',
        { className: warning === true ? 'warning' : '' },
        element('b', {}, accepted === true ? `${kind} (accepted)` : warning === true ? `${kind} (warning)` : kind),
        ...links,
        element('p', {}, message),
      );
    }),
  );
