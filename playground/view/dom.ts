/** Builds elements. Strings become text nodes, never markup, so a user's text stays text. */

/** `false` is left out, so that a child may be written `condition && child`. */
export type Child = Node | string | false;

export const present = (children: readonly Child[]): (Node | string)[] => children.filter((child) => child !== false);

export function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Partial<Omit<HTMLElementTagNameMap[K], 'innerHTML' | 'outerHTML'>> = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

export const byId = <E extends HTMLElement = HTMLElement>(id: string): E => document.getElementById(id) as E;

export const section = (title: string, aside: string, ...children: Child[]): HTMLElement =>
  element('section', {}, element('h2', {}, title, element('small', {}, aside)), ...children);

/** Makes the buttons of a tab list show the panels that they control. Gives the function that picks one by its panel. */
export function tabs(list: HTMLElement): (panel: string) => void {
  const buttons = [...list.querySelectorAll<HTMLElement>('[role=tab]')];
  const panelOf = (button: HTMLElement): string => button.getAttribute('aria-controls') ?? '';
  const pick = (panel: string): void => {
    for (const button of buttons) {
      button.ariaSelected = String(panelOf(button) === panel);
      byId(panelOf(button)).hidden = panelOf(button) !== panel;
    }
  };
  for (const button of buttons) button.addEventListener('click', () => pick(panelOf(button)));
  return pick;
}

export const showTime = (milliseconds: number): string =>
  milliseconds < 1 ? `${Number((milliseconds * 1000).toPrecision(3))} µs` : `${Number(milliseconds.toPrecision(3))} ms`;
