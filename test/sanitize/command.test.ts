import { cpSync, existsSync, readdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { installedProject } from './installed.js';

const { node, isokernel, path, read } = installedProject();
const sample = 'test/samples/baseline-1.json';

test('programs that exit at once, crash, are killed or never await are checked, in children and workers', async () => {
  const { status, stdout, stderr } = await isokernel('sanitize --report out.sarif -- node endings.mjs');
  expect(stdout.split(/ ?\n/)).toEqual([
    'exit 7 null',
    'crashPending 1 null',
    'kill null SIGKILL',
    'killPending null SIGKILL',
    'destroy 0 null',
    'worker 0',
    '',
  ]);
  expect(status).toBe(1);
  expect(stderr).toMatch(/killPending, 1 dispatch: the run ended[^]*6 findings\. Checked 6 of 7 dispatches/);
  const [{ results, artifacts, invocations }] = JSON.parse(read('out.sarif')).runs;
  expect(artifacts.map(({ location }) => location.uri).sort()).toEqual([
    'crashPending',
    'destroy',
    'exit',
    'kill',
    'parent',
    'worker',
  ]);
  const region = { startLine: read('common.cjs').split('\n').indexOf('  pass.dispatchWorkgroups(1);') + 1 };
  expect(results[0]).toMatchObject({
    ruleId: 'race',
    level: 'error',
    locations: [{ physicalLocation: { region: { startLine: 5 } } }],
    relatedLocations: [{}, { physicalLocation: { artifactLocation: { uri: 'common.cjs' }, region } }],
  });
  expect(invocations[0].toolExecutionNotifications).toHaveLength(1);
});

test('a signal reaches the command, whose status is kept if a stored baseline accepts its findings', async () => {
  cpSync(sample, path('known.json'));
  const { status, stdout } = await isokernel('sanitize --json --baseline known.json -- node waiting.mjs', (child) =>
    child.stderr!.on('data', (text) => text.includes('ready') && child.kill()),
  );
  expect([status, JSON.parse(stdout)]).toMatchObject([
    9,
    { ok: true, findings: [{ accepted: true, id: JSON.parse(read('known.json')).findings[0].id }] },
  ]);
});

test('a missing baseline, a missing command and a report in place of the script are refused', async () => {
  const refusal = (message: RegExp) => ({ status: 2, stdout: '', stderr: expect.stringMatching(message) });
  expect(await isokernel('sanitize --baseline absent.json -- node')).toEqual(refusal(/--update-baseline/));
  expect(await isokernel('sanitize --report ./ending.cjs -- node ending.cjs')).toEqual(refusal(/would replace/));
  expect(await isokernel('sanitize -- no-such-command --json')).toEqual(refusal(/no such command/));
});

async function compared(program: string, flags: string) {
  const plain = await node(['--import', './plain.mjs', program]);
  const checked = await isokernel(`sanitize --report report.json ${flags} -- node ${program}`);
  expect(plain.stdout.trim().split('\n')).toHaveLength(30);
  expect(checked.stdout).toBe(plain.stdout);
  const report = JSON.parse(read('report.json'));
  expect(report.dispatches.total).toBeGreaterThanOrEqual(30);
  expect(report.dispatches).toMatchObject({ whole: report.dispatches.total, compared: report.dispatches.total });
  return { status: checked.status, findings: report.findings };
}

test("tfjs gives the same results, and its matmul's unguarded read is found, saved and put in a baseline", async () => {
  const { status, findings } = await compared('tfjs.cjs', '--save saved/cases --baseline tfjs.json --update-baseline');
  expect([status, findings]).toMatchObject([
    0,
    [
      {
        kind: 'out-of-bounds',
        buffer: 'B',
        file: expect.stringMatching(/^MatMul/),
        accepted: true,
        calledFrom: expect.stringMatching(/tfjs\.cjs:\d+/),
      },
    ],
  ]);
  const [{ saved, id, line }] = findings;
  expect(JSON.parse(read('tfjs.json'))).toMatchObject({ version: 1, findings: [{ id }] });
  const checked = await isokernel(`check ${saved} --case ${saved.replace(/wgsl$/, 'json')} --on cpu --cases 1 --json`);
  expect([checked.status, JSON.parse(checked.stdout).findings]).toMatchObject([1, [{ kind: 'out-of-bounds', line }]]);
  // The playground has no files, so the case must need none.
  expect(readdirSync(path('saved/cases'))).toHaveLength(2);
});

test('jax-js gives the same results, with no finding', async () => {
  expect(await compared('jax.mjs', '--save none')).toEqual({ status: 0, findings: [] });
  expect(existsSync(path('none'))).toBe(false);
});

test('the vitest set-up fails the test that has a new finding', async () => {
  cpSync(sample, path('known.json'));
  await node([resolve('node_modules/vitest/vitest.mjs'), 'run', '--reporter=json', '--outputFile=results.json']);
  expect(JSON.parse(read('results.json')).testResults[0].assertionResults).toMatchObject([
    { title: 'new', status: 'failed', failureMessages: [expect.stringMatching(/race: .* reads other\[1\]/)] },
    { title: 'known', status: 'passed' },
    { title: 'right', status: 'passed' },
  ]);
});
