/** What the editors hold: an example or a draft. Every change is saved at once, and nothing that is opened replaces a draft. */
import type { Texts } from '../engine/protocol.js';
import { examples } from '../examples/index.js';
import { element } from '../view/dom.js';
import { type Draft, Drafts, stored, titleOf } from './drafts.js';
import { areSame } from './texts.js';

const openKey = 'isokernel-open';

export class Workspace {
  readonly drafts = new Drafts();
  /** Undefined while an example is open. */
  draft: Draft | undefined;
  private key = '';

  constructor(private readonly picker: HTMLSelectElement) {
    addEventListener('storage', () => this.list());
    addEventListener('beforeunload', (event) => this.drafts.unsaved.length > 0 && event.preventDefault());
  }

  /** Opens an example by its name or a draft by its id; by default this tab's last, the latest draft or the first example. */
  open(wanted = stored(() => sessionStorage.getItem(openKey)) ?? ''): Texts {
    const example = Object.hasOwn(examples, wanted) ? examples[wanted] : undefined;
    const draft = example === undefined ? (this.drafts.get(wanted) ?? this.drafts.list()[0]) : undefined;
    const texts = example ?? draft;
    if (texts === undefined) return this.open(Object.keys(examples)[0]);
    this.turnTo(draft?.id ?? wanted, draft);
    return texts;
  }

  /** Takes texts from outside as a draft of their own, unless they are here already. */
  add(texts: Texts, file?: string): Texts {
    const [example] = Object.entries(examples).find(([, each]) => areSame(each, texts)) ?? [];
    const isKnown = (each: Draft): boolean => areSame(each, texts);
    return this.open(example ?? (this.drafts.list().find(isKnown) ?? this.drafts.save(texts, undefined, file)).id);
  }

  save(texts: Texts): void {
    const draft = this.drafts.save(texts, this.draft);
    if (draft.id === this.key) this.draft = draft;
    else this.turnTo(draft.id, draft);
  }

  private turnTo(key: string, draft: Draft | undefined): void {
    [this.key, this.draft] = [key, draft];
    stored(() => sessionStorage.setItem(openKey, key));
    this.list();
  }

  list(): void {
    const option = (value: string, text: string): HTMLElement =>
      element('option', { value, selected: value === this.key }, text);
    const own = this.drafts.list().map((draft) => option(draft.id, titleOf(draft)));
    this.picker.replaceChildren(
      element('optgroup', { label: 'Examples' }, ...Object.keys(examples).map((name) => option(name, name))),
      ...(own.length === 0 ? [] : [element('optgroup', { label: 'Your work' }, ...own)]),
    );
  }
}
