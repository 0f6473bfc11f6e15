/** The playground's page. What the user typed or opened is checked on the evaluator alone, since a bad loop could hang a GPU. */
import { messageOf } from '../src/gpu/error.js';
import { Engine } from './engine/client.js';
import { caseFile, type Checked, type Refusal, type Reply, type Texts } from './engine/protocol.js';
import { guessNote } from './engine/show-case.js';
import { examples } from './examples/index.js';
import { byId, element, tabs } from './view/dom.js';
import { Editor } from './view/editor.js';
import { Results } from './view/results.js';
import { titleOf } from './work/drafts.js';
import { fragmentOf, isLink, textsIn } from './work/link.js';
import { isShaderFile, textsInFiles } from './work/texts.js';
import { Workspace } from './work/workspace.js';

const engine = new Engine(receive);
const editors = {
  shader: new Editor(byId('shader'), 'Shader', edited),
  case: new Editor(byId('case'), 'Case file', edited),
};
const showSource = tabs(byId('source-tabs'));
const results = new Results({
  mark: (findings) => editors.shader.mark(findings),
  reveal(place) {
    showSource('shader');
    editors.shader.reveal(place);
  },
  askDetail: (index, tiling) => engine.ask({ ask: 'detail', case: index, tiling }),
});
const picker = byId<HTMLSelectElement>('example');
const chooser = byId<HTMLInputElement>('files');
const progress = byId<HTMLProgressElement>('progress');
const workspace = new Workspace(picker);
tabs(byId('result-tabs'));

let typing: ReturnType<typeof setTimeout> | undefined;

const texts = (): Texts => ({ shader: editors.shader.text, case: editors.case.text });

/** The example whose case is in the editor, if any. */
const caseOwner = (): string | undefined =>
  Object.keys(examples).find((name) => examples[name]?.case === editors.case.text);

function notify(text = ''): void {
  const unsaved = workspace.drafts.unsaved.map((draft) => `“${titleOf(draft)}”`).join(', ');
  const warning = `The browser would not store all of ${unsaved}. Copy it to files before you close this tab.`;
  byId('notice').textContent = [text, unsaved === '' ? '' : warning].join(' ').trim();
}

function halt(): void {
  clearTimeout(typing);
  engine.stop();
}

function busy(headline = 'Checking…'): void {
  halt();
  progress.value = 0;
  editors.case.mark([]);
  results.say('busy', headline);
}

function start(onGpu: boolean): void {
  busy();
  workspace.list();
  engine.ask({ ask: 'check', texts: texts(), onGpu });
}

/** A link in the address would bring back, on a reload, what the editors no longer hold. */
function changed(): void {
  if (location.hash !== '') history.replaceState(null, '', location.pathname + location.search);
  byId('delete').hidden = workspace.draft === undefined;
  notify();
}

function edited(): void {
  busy();
  workspace.save(texts());
  changed();
  typing = setTimeout(() => start(false), 400);
}

/** Only an example goes to the GPU unasked. */
function load(given: Texts): void {
  editors.shader.load(given.shader);
  editors.case.load(given.case);
  results.clear();
  changed();
  start(workspace.draft === undefined);
}

function draftCase(): void {
  busy('Writing a case…');
  engine.ask({ ask: 'draft', shader: editors.shader.text });
}

function showDrafted(text: string): void {
  // A case of the user's own stays in a draft of its own.
  if (caseOwner() === undefined && editors.case.text.trim() !== '') workspace.draft = undefined;
  editors.case.load(text);
  showSource('case');
  edited();
}

function showRefusal({ message, findings, caseLine }: Refusal): void {
  const draft = element('button', { className: 'offer', onclick: draftCase }, 'Write a case for this shader');
  results.clear(findings);
  if (findings.length > 0) {
    const needsCase = findings.some((finding) => /entry point|override/.test(finding.message));
    return results.say('failed', 'The shader is refused', ...(needsCase ? [draft] : []));
  }
  const owner = caseOwner();
  const leftOver = owner === undefined ? '' : `${caseFile} is still that of the example “${owner}”.\n`;
  if (caseLine === undefined) return results.say('failed', 'It cannot run', leftOver, message, draft);
  const at = { file: caseFile, line: caseLine, column: 1 };
  const onclick = (): void => {
    showSource('case');
    editors.case.reveal(at);
  };
  editors.case.mark([{ kind: 'invalid', message, at }]);
  const link = element('button', { className: 'link', onclick }, `show line ${caseLine}`);
  const headline = owner === undefined ? 'The case is refused' : 'This shader needs its own case';
  results.say('failed', headline, leftOver, message, link, draft);
}

/** A fault may be the case's, if the case was not written for this shader. */
function remarkOnCase({ cases }: Checked): string {
  const faults = cases.flatMap(({ tilings }) => tilings.flatMap(({ findings }) => findings));
  const mayBeSizes = faults.some(({ kind }) => ['out-of-bounds', 'unwritten', 'race'].includes(kind));
  if (mayBeSizes && editors.case.text.includes(guessNote))
    return `The sizes in ${caseFile} are guesses, so the fault may be theirs and not the shader's.`;
  const owner = workspace.draft && caseOwner();
  return owner === undefined ? '' : `The case is that of the example “${owner}”.`;
}

function receive(reply: Reply): void {
  if (reply.tell === 'checked') results.show(reply, remarkOnCase(reply));
  else if (reply.tell === 'detail') results.showDetail(reply);
  else if (reply.tell === 'refused') showRefusal(reply);
  else if (reply.tell === 'drafted') showDrafted(reply.text);
  else {
    progress.value = reply.fraction;
    results.say('busy', reply.phase === 'time' ? 'Timing…' : 'Checking…');
  }
}

/** Opens what comes from outside. If that is refused, no verdict is shown, since it would be taken for the newcomer's. */
function bringIn(read: () => Promise<Texts>, file?: string): void {
  busy('Opening…');
  read().then(
    (given) => {
      load(workspace.add(given, file));
      if (given.case === '') draftCase();
    },
    (error: unknown) => {
      // A link can be refused as the page loads, when nothing is open yet.
      if (picker.value === '') load(workspace.open());
      halt();
      changed();
      results.clear();
      results.say('stopped', 'Nothing was opened', 'The editors hold what was open before.');
      notify(messageOf(error));
    },
  );
}

const openFiles = (files: readonly File[]): void =>
  bringIn(() => textsInFiles(files, texts()), files.find(isShaderFile)?.name ?? workspace.draft?.file);

function openLink(): boolean {
  const { hash } = location;
  if (isLink(hash)) bringIn(() => textsIn(hash));
  return isLink(hash);
}

async function share(): Promise<string> {
  history.replaceState(null, '', await fragmentOf(texts()));
  try {
    await navigator.clipboard.writeText(location.href);
    return 'The link is copied. It holds the shader and its case.';
  } catch {
    return 'Copy the link from the address bar. It holds the shader and its case.';
  }
}

byId('run').onclick = () => {
  if (!results.isBusy) return start(true);
  halt();
  results.clear();
  results.say('stopped', 'Stopped');
};
byId('share').onclick = () => void share().catch(messageOf).then(notify);
byId('open').onclick = () => chooser.click();
byId('delete').onclick = () => {
  if (workspace.draft === undefined || !confirm('Delete this shader and its case from the browser?')) return;
  workspace.drafts.remove(workspace.draft);
  load(workspace.open(''));
};
picker.onchange = () => load(workspace.open(picker.value));
chooser.onchange = () => {
  const files = [...(chooser.files ?? [])];
  chooser.value = '';
  if (files.length > 0) openFiles(files);
};
addEventListener('keydown', (event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && start(true));
addEventListener('hashchange', openLink);
addEventListener('dragover', (event) => event.dataTransfer?.types.includes('Files') === true && event.preventDefault());
// In the capture phase, or an editor would paste the files into its text.
addEventListener(
  'drop',
  (event) => {
    const files = [...(event.dataTransfer?.files ?? [])];
    if (files.length === 0) return;
    event.preventDefault();
    event.stopPropagation();
    openFiles(files);
  },
  { capture: true },
);

if (!openLink()) load(workspace.open());
