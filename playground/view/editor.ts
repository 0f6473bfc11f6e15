/** A CodeMirror editor that can show findings on their lines. */
import { defaultKeymap, history, historyKeymap, indentWithTab } from '@codemirror/commands';
import { bracketMatching } from '@codemirror/language';
import { type Diagnostic, lintGutter, setDiagnostics } from '@codemirror/lint';
import { EditorState } from '@codemirror/state';
import { EditorView, highlightActiveLine, keymap, lineNumbers } from '@codemirror/view';
import type { Finding, SourceLocation } from 'isokernel';
import { highlighting } from './language.js';

export class Editor {
  private readonly view: EditorView;

  /** Without `onEdit` it is read-only. That hears of the user's edits, and not of `text` being set. */
  constructor(parent: HTMLElement, label: string, onEdit?: () => void) {
    const editing = [
      history(),
      bracketMatching(),
      highlightActiveLine(),
      lintGutter(),
      // Mod-Enter is the page's, for running.
      keymap.of([...defaultKeymap.filter(({ key }) => key !== 'Mod-Enter'), ...historyKeymap, indentWithTab]),
      EditorView.updateListener.of(({ docChanged, transactions }) => {
        if (docChanged && !transactions.some((each) => each.isUserEvent('set'))) onEdit?.();
      }),
    ];
    const extensions = [
      lineNumbers(),
      highlighting,
      EditorView.darkTheme.of(true),
      EditorView.contentAttributes.of({ 'aria-label': label }),
      onEdit === undefined ? EditorState.readOnly.of(true) : editing,
    ];
    this.view = new EditorView({ parent, extensions });
  }

  get text(): string {
    return this.view.state.doc.toString();
  }

  set text(insert: string) {
    this.view.dispatch({ changes: { from: 0, to: this.view.state.doc.length, insert }, userEvent: 'set' });
  }

  /** Underlines each finding's line, and the line that it is related to. */
  mark(findings: readonly Finding[]): void {
    const diagnostics = new Map<string, Diagnostic>();
    for (const { kind, message, warning, at, related } of findings)
      for (const place of [at, related]) {
        const span = this.spanOf(place);
        const severity = warning === true ? 'warning' : 'error';
        if (span !== undefined) diagnostics.set(`${kind} ${span.from}`, { ...span, severity, message, source: kind });
      }
    this.view.dispatch(setDiagnostics(this.view.state, [...diagnostics.values()]));
  }

  reveal(place: SourceLocation): void {
    const span = this.spanOf(place);
    if (span !== undefined)
      this.view.dispatch({ selection: { anchor: span.from, head: span.to }, scrollIntoView: true });
    this.view.focus();
  }

  private spanOf(place: SourceLocation | undefined): { from: number; to: number } | undefined {
    const { doc } = this.view.state;
    if (place === undefined || place.line < 1 || place.line > doc.lines) return undefined;
    const { to, text } = doc.line(place.line);
    return { from: to - text.trimStart().length, to };
  }
}
