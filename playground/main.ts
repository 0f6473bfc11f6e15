/** The playground's page. An edit is checked on the evaluator alone, since a half-typed loop could hang a GPU. */
import type { Finding } from 'isokernel';
import { type Point, pointKey, showPoint } from '../src/family/space.js';
import { Engine } from './engine/client.js';
import type { Checked, Detail, Refusal, Reply, Texts } from './engine/protocol.js';
import { examples } from './examples/index.js';
import { byId, element, section, showTime, tabs } from './view/dom.js';
import { Editor } from './view/editor.js';
import { findingsOf, findingsView } from './view/findings.js';
import { picturesView } from './view/pictures.js';
import { tilingsView } from './view/tilings.js';

const engine = new Engine(receive);
const editors = {
  shader: new Editor(byId('shader'), 'Shader', edited),
  case: new Editor(byId('case'), 'Case file', edited),
  wgsl: new Editor(byId('wgsl'), 'Printed WGSL'),
  ptx: new Editor(byId('ptx'), 'Printed PTX'),
};
const showSource = tabs(byId('source-tabs'));
const picker = byId<HTMLSelectElement>('example');
const progress = byId<HTMLProgressElement>('progress');
tabs(byId('result-tabs'));

let checked: Checked | undefined;
let typing: ReturnType<typeof setTimeout> | undefined;

const texts = (): Texts => ({ shader: editors.shader.text, case: editors.case.text });

function setState(state: 'busy' | 'passed' | 'unchecked' | 'failed' | 'stopped', headline?: string, aside = ''): void {
  document.body.dataset['state'] = state;
  byId('run').textContent = state === 'busy' ? 'Stop' : 'Run on my GPU';
  if (headline !== undefined) byId('verdict').replaceChildren(element('b', {}, headline), element('span', {}, aside));
}

function start(onGpu: boolean): void {
  clearTimeout(typing);
  checked = undefined;
  progress.value = 0;
  setState('busy', 'Checking…');
  engine.ask({ ask: 'check', texts: texts(), onGpu });
}

/** The tab's own storage, so that a reload loses no edit. A browser may refuse it. */
function stored(use: (storage: Storage) => void): void {
  try {
    use(sessionStorage);
  } catch {
    // The page works without.
  }
}

function edited(): void {
  engine.stop();
  clearTimeout(typing);
  checked = undefined;
  picker.value = '';
  setState('busy', 'Checking…');
  typing = setTimeout(() => start(false), 400);
  stored((storage) => storage.setItem('texts', JSON.stringify(texts())));
}

function showFindings(findings: readonly Finding[]): void {
  editors.shader.mark(findings);
  const list = findingsView(findings, (place) => {
    showSource('shader');
    editors.shader.reveal(place);
  });
  byId('findings').replaceChildren(...(findings.length === 0 ? [] : [section('Findings', '', list)]));
}

function select(tiling: Point): void {
  if (checked === undefined) return;
  const [fastest] = checked.report.timings ?? [];
  const on = fastest?.backend === 'cpu' ? 'the evaluator' : 'your GPU';
  const aside =
    fastest === undefined ? '' : `fastest on ${on}: ${showPoint(fastest.tiling)} in ${showTime(fastest.milliseconds)}`;
  const hadFocus = byId('tilings').contains(document.activeElement);
  byId('tilings').replaceChildren(section('Tilings', aside, tilingsView(checked, tiling, select)));
  if (hadFocus) document.querySelector<HTMLElement>('.cell[aria-pressed=true]')?.focus();
  byId('outputs').ariaBusy = 'true';
  engine.ask({ ask: 'detail', tiling });
}

function showChecked(result: Checked): void {
  checked = result;
  const { ok, verdict, tilings, devices, timings } = result.report;
  const count = (rows: typeof tilings): number => new Set(rows.map(({ tiling }) => pointKey(tiling))).size;
  const failing = tilings.filter((row) => !row.ok);
  const gpu = devices.find(({ backend }) => backend !== 'cpu');
  const where = gpu === undefined ? `On the evaluator. ${result.noGpu ?? ''}` : `On the evaluator and on ${gpu.name}.`;
  const headline = ok
    ? verdict === 'holds'
      ? 'The laws hold'
      : 'No fault found, results not checked'
    : count(tilings) > 1 && failing.length > 0
      ? `${count(failing)} of ${count(tilings)} tilings fail`
      : 'A law is broken';
  setState(({ holds: 'passed', unchecked: 'unchecked', broken: 'failed' } as const)[verdict], headline, where);
  showFindings(findingsOf(result.report));
  // The last is most often the largest, where a GPU is the likeliest to show the fault.
  select((failing.at(-1) ?? timings?.[0] ?? tilings[0])?.tiling ?? {});
}

function showDetail(detail?: Detail): void {
  editors.wgsl.text = detail?.wgsl ?? '';
  editors.ptx.text = detail?.ptx ?? '';
  byId('outputs').ariaBusy = 'false';
  byId('outputs').replaceChildren(
    ...(detail === undefined ? [] : [section('Outputs', showPoint(detail.tiling), ...picturesView(detail))]),
  );
}

function showRefusal({ message, findings }: Refusal): void {
  const isShader = findings.length > 0;
  const draft = element(
    'button',
    { onclick: () => engine.ask({ ask: 'draft', shader: editors.shader.text }) },
    'Write a case for this shader',
  );
  checked = undefined;
  setState('failed', isShader ? 'The shader is refused' : 'It cannot run', isShader ? '' : message);
  showFindings(findings);
  byId('tilings').replaceChildren(...(isShader ? [] : [draft]));
  showDetail();
}

function receive(reply: Reply): void {
  if (reply.tell === 'checked') showChecked(reply);
  else if (reply.tell === 'detail') showDetail(reply);
  else if (reply.tell === 'refused') showRefusal(reply);
  else if (reply.tell === 'progress') {
    progress.value = Number.isFinite(reply.fraction) ? reply.fraction : 0;
    setState('busy', reply.phase === 'time' ? 'Timing…' : 'Checking…');
  } else {
    editors.case.text = reply.text;
    showSource('case');
    edited();
  }
}

function load(given: Texts | undefined, onGpu: boolean): void {
  if (given === undefined) return;
  editors.shader.text = given.shader;
  editors.case.text = given.case;
  start(onGpu);
}

byId('run').addEventListener('click', () => {
  if (document.body.dataset['state'] !== 'busy') return start(true);
  clearTimeout(typing);
  engine.stop();
  setState('stopped', 'Stopped');
});
addEventListener('keydown', (event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && start(true));
picker.addEventListener('change', () => {
  stored((storage) => storage.removeItem('texts'));
  load(examples[picker.value], true);
});
picker.append(...Object.keys(examples).map((value, i) => element('option', { value, selected: i === 0 }, value)));

let saved = undefined as Texts | undefined;
stored((storage) => (saved = (JSON.parse(storage.getItem('texts') ?? 'null') as Texts | null) ?? undefined));
if (saved !== undefined) picker.value = '';
load(saved ?? examples[picker.value], saved === undefined);
