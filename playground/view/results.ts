/** The results pane: the verdict, a file's cases, one case's tilings, and one tiling's findings and buffers. */
import type { Finding, SourceLocation } from 'isokernel';
import { type Point, showPoint } from '../../src/family/space.js';
import type { Checked, CheckedCase, CheckedTiling, Detail, Verdict } from '../engine/protocol.js';
import { buffersView } from './buffers.js';
import { byId, type Child, element, present, section, showTime } from './dom.js';
import { Editor } from './editor.js';
import { findingsView } from './findings.js';
import { casesView, tilingsView, timedIn } from './tilings.js';

export interface ResultsHost {
  readonly mark: (findings: readonly Finding[]) => void;
  readonly reveal: (place: SourceLocation) => void;
  readonly askDetail: (caseIndex: number, tiling: Point) => void;
}

const hasFailed = ({ state }: CheckedCase | CheckedTiling): boolean => state === 'failed';

const note = (text: string): HTMLElement => element('p', { className: 'note' }, text);

/** Replaces a panel's contents, and keeps the keyboard and the scroll bar where they were. */
function refill(id: string, ...children: Child[]): void {
  const panel = byId(id);
  const [hadFocus, left = 0] = [panel.contains(document.activeElement), panel.querySelector('.scroll')?.scrollLeft];
  panel.replaceChildren(...present(children));
  panel.querySelector('.scroll')?.scrollTo({ left });
  if (hadFocus) panel.querySelector<HTMLElement>('[aria-pressed=true]')?.focus();
}

export class Results {
  private readonly wgsl = new Editor(byId('wgsl'), 'Printed WGSL');
  private readonly ptx = new Editor(byId('ptx'), 'Printed PTX');

  constructor(private readonly host: ResultsHost) {}

  get isBusy(): boolean {
    return document.body.dataset['state'] === 'busy';
  }

  say(state: Verdict | 'busy' | 'stopped', headline: string, ...aside: (Node | string)[]): void {
    document.body.dataset['state'] = state;
    byId('run').textContent = state === 'busy' ? 'Stop' : 'Run on my GPU';
    // What is dimmed belongs to the last check, which the worker no longer has.
    byId('report').inert = state === 'busy';
    byId('verdict').replaceChildren(element('b', {}, headline), element('span', {}, ...aside));
  }

  /** Takes down all that the last check showed, leaving only these findings. */
  clear(findings: readonly Finding[] = []): void {
    for (const id of ['cases', 'tilings']) refill(id);
    this.host.mark(findings);
    refill('findings', findings.length > 0 && section('Findings', '', findingsView(findings, this.host.reveal)));
    this.showDetail();
  }

  /** Opens on the first case that fails. `remark` goes under a failure's headline. */
  show(checked: Checked, remark: string, index = Math.max(0, checked.cases.findIndex(hasFailed))): void {
    const { state, headline, cases } = checked;
    const shown = cases[index] as CheckedCase;
    const isList = cases.length > 1;
    this.say(state, headline, [...(isList ? [] : shown.notes), ...(state === 'failed' ? [remark] : [])].join(' '));
    const picker = casesView(cases, index, (other) => this.show(checked, remark, other));
    refill('cases', isList && section('Cases', '', picker, note([`${shown.headline}.`, ...shown.notes].join(' '))));
    const { tilings } = shown;
    const first =
      tilings.find(hasFailed) ?? timedIn(shown)[0] ?? tilings.find((each) => each.state !== 'skipped') ?? tilings[0];
    if (first !== undefined) this.select(shown, index, first);
  }

  private select(checked: CheckedCase, index: number, selected: CheckedTiling): void {
    const { tiling, findings: own, notes, milliseconds } = selected;
    const [fastest, runnerUp] = timedIn(checked);
    const aside = fastest === undefined || runnerUp === undefined ? '' : `fastest: ${showPoint(fastest.tiling)}`;
    const grid = (): HTMLElement => tilingsView(checked, selected, (other) => this.select(checked, index, other));
    const hasSweep = Object.keys(checked.sweep).length > 0;
    refill('tilings', hasSweep && section('Tilings', aside, element('div', { className: 'scroll' }, grid())));

    const findings = [...own, ...checked.findings];
    // The selected tiling's come last, so that theirs is the message on a line that several blame.
    this.host.mark([...checked.tilings.flatMap((each) => each.findings), ...findings]);
    const time = milliseconds === undefined ? [] : [`It takes ${showTime(milliseconds)} on your GPU.`];
    const list = findings.length === 0 ? note('None.') : findingsView(findings, this.host.reveal);
    const shown = (findings.length > 0 || selected.state !== 'skipped') && list;
    refill('findings', section('Findings', showPoint(tiling), shown, ...[...notes, ...time].map(note)));
    byId('outputs').ariaBusy = 'true';
    this.host.askDetail(index, tiling);
  }

  showDetail(detail?: Detail): void {
    this.wgsl.load(detail?.wgsl ?? '');
    this.ptx.load(detail?.ptx ?? '');
    const buffers = detail === undefined ? [] : buffersView(detail);
    refill('outputs', buffers.length > 0 && section('Outputs', '', ...buffers));
    byId('outputs').ariaBusy = 'false';
  }
}
