/**
 * The user's work, in the browser's local storage. Each draft has a key of its own, so tabs do not overwrite one
 * another. One that storage refuses stays in memory for as long as the tab does.
 */
import type { Texts } from '../engine/protocol.js';
import { areSame, isTexts } from './texts.js';

export interface Draft extends Texts {
  readonly id: string;
  /** When it was last changed, in milliseconds since 1970. */
  readonly edited: number;
}

const prefix = 'isokernel-draft:';

/** A browser may refuse storage altogether, or be out of room. */
export function stored<A>(use: () => A): A | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}

export class Drafts {
  private readonly unsaved = new Map<string, Draft>();

  get hasUnsaved(): boolean {
    return this.unsaved.size > 0;
  }

  get(id: string): Draft | undefined {
    const value = this.unsaved.get(id) ?? stored((): unknown => JSON.parse(localStorage.getItem(id) ?? 'null'));
    return isTexts(value) && id.startsWith(prefix) ? { edited: 0, ...value, id } : undefined;
  }

  /** The latest first. */
  list(): Draft[] {
    const ids = new Set([...this.unsaved.keys(), ...(stored(() => Object.keys(localStorage)) ?? [])]);
    return [...ids].flatMap((id) => this.get(id) ?? []).sort((a, b) => b.edited - a.edited);
  }

  /** Replaces `earlier`, unless another tab has changed that since: then both are kept. */
  save(texts: Texts, earlier?: Draft): Draft {
    const now = earlier && this.get(earlier.id);
    const isOwn = earlier !== undefined && (now === undefined || areSame(now, earlier));
    const id = isOwn ? earlier.id : prefix + crypto.getRandomValues(new Uint32Array(2)).join('-');
    const fields = { shader: texts.shader, case: texts.case, edited: Date.now() };
    const isSaved = stored(() => (localStorage.setItem(id, JSON.stringify({ version: 1, ...fields })), true));
    if (isSaved === true) this.unsaved.delete(id);
    else this.unsaved.set(id, { ...fields, id });
    return { ...fields, id };
  }

  remove({ id }: Draft): void {
    this.unsaved.delete(id);
    stored(() => localStorage.removeItem(id));
  }
}

/** Its first comment or its entry point, and its time. */
export function titleOf({ shader, edited }: Draft): string {
  const name = /^\s*\/\/+\s*(\S.{0,27})/.exec(shader)?.[1] ?? /@compute[^{]{0,200}?\bfn\s+(\w{1,28})/.exec(shader)?.[1];
  const time = new Date(edited).toLocaleString([], {
    month: 'short',
    day: 'numeric',
    hour: 'numeric',
    minute: '2-digit',
  });
  return `${name ?? 'Untitled'} · ${time}`;
}
