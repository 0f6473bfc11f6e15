/** A CodeMirror editor that can show findings on their lines. */
import { defaultKeymap, history, historyKeymap } from '@codemirror/commands';
import { bracketMatching } from '@codemirror/language';
import { type Diagnostic, lintGutter, setDiagnostics } from '@codemirror/lint';
import { EditorState, type Extension } from '@codemirror/state';
import { EditorView, highlightActiveLine, keymap, lineNumbers } from '@codemirror/view';
import type { Finding, SourceLocation } from 'isokernel';
import { highlighting } from './language.js';

export class Editor {
  private readonly view: EditorView;
  private readonly extensions: Extension;

  /** Without `onEdit` it is read-only. That hears of the user's edits, and not of `load`. */
  constructor(parent: HTMLElement, label: string, onEdit?: () => void) {
    const editing = [
      history(),
      bracketMatching(),
      highlightActiveLine(),
      lintGutter(),
      // Mod-Enter is the page's, for running, and Tab the browser's, for moving on.
      keymap.of([...defaultKeymap.filter(({ key }) => key !== 'Mod-Enter'), ...historyKeymap]),
      EditorView.updateListener.of(({ docChanged }) => docChanged && onEdit?.()),
    ];
    this.extensions = [
      lineNumbers(),
      highlighting,
      EditorView.darkTheme.of(true),
      EditorView.contentAttributes.of({ 'aria-label': label }),
      onEdit === undefined ? EditorState.readOnly.of(true) : editing,
    ];
    this.view = new EditorView({ parent, extensions: this.extensions });
  }

  get text(): string {
    return this.view.state.doc.toString();
  }

  /** It starts a new history, or an undo would write one draft's text over another's. */
  load(doc: string): void {
    this.view.setState(EditorState.create({ doc, extensions: this.extensions }));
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
