/**
 * The user's work, in the browser's local storage. Each draft has a key of its own, so tabs do not overwrite one
 * another. One that storage refuses stays in memory for as long as the tab does.
 */
import type { Texts } from '../engine/protocol.js';
import { areSame, isTexts } from './texts.js';

export interface Draft extends Texts {
  readonly id: string;
  /** The name of the shader's file, if it came from one. */
  readonly file?: string | undefined;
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

function read(id: string): Draft | undefined {
  const value = id.startsWith(prefix) && stored((): unknown => JSON.parse(localStorage.getItem(id) ?? 'null'));
  return isTexts(value) ? { edited: 0, ...value, id } : undefined;
}

const write = ({ id, ...fields }: Draft): boolean =>
  stored(() => (localStorage.setItem(id, JSON.stringify({ version: 1, ...fields })), true)) === true;

const lostCase = '// The browser had no room for this case. Open its file again.\n';

export class Drafts {
  private readonly inMemory = new Map<string, Draft>();

  /** Those that storage does not hold whole. */
  get unsaved(): Draft[] {
    return [...this.inMemory.values()];
  }

  get(id: string): Draft | undefined {
    return this.inMemory.get(id) ?? read(id);
  }

  /** The latest first. */
  list(): Draft[] {
    const ids = new Set([...this.inMemory.keys(), ...(stored(() => Object.keys(localStorage)) ?? [])]);
    return [...ids].flatMap((id) => this.get(id) ?? []).sort((a, b) => b.edited - a.edited);
  }

  /** Replaces `earlier`, unless another tab has changed that since: then both are kept. */
  save(texts: Texts, earlier?: Draft, file = earlier?.file): Draft {
    const isOwn = earlier !== undefined && this.isOwn(earlier);
    const id = isOwn ? earlier.id : prefix + crypto.getRandomValues(new Uint32Array(2)).join('-');
    const draft = { id, file, shader: texts.shader, case: texts.case, edited: Date.now() };
    if (earlier !== undefined) this.inMemory.delete(earlier.id);
    if (!write(draft)) {
      this.inMemory.set(id, draft);
      // What is too large is most often a saved dispatch's case, which is in a file. The edits are to its shader.
      write({ ...draft, case: read(id)?.case ?? lostCase });
    }
    return draft;
  }

  /** What another tab has made of it since is kept. */
  remove(draft: Draft): void {
    if (this.isOwn(draft)) stored(() => localStorage.removeItem(draft.id));
    this.inMemory.delete(draft.id);
  }

  /** Whether no other tab has changed it. */
  private isOwn(draft: Draft): boolean {
    const now = read(draft.id);
    return now === undefined || (this.inMemory.has(draft.id) ? now.edited <= draft.edited : areSame(now, draft));
  }
}

/** Its file, its first comment or its entry point, and its time. */
export function titleOf({ file, shader, edited }: Draft): string {
  const name =
    file ?? /^\s*\/\/+\s*(\S.{0,27})/.exec(shader)?.[1] ?? /@compute[^{]{0,200}?\bfn\s+(\w{1,28})/.exec(shader)?.[1];
  const time = new Date(edited).toLocaleString([], {
    month: 'short',
    day: 'numeric',
    hour: 'numeric',
    minute: '2-digit',
  });
  return `${name ?? 'Untitled'} · ${time}`;
}
