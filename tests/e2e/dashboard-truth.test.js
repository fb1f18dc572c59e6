// What the dashboard says of limits, of what the agent read, of sandboxes and of processes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { StandIn } from './lib/agent.js';
import { Dashboard, openWatched, partsOf, sees, vmPolicy } from './lib/dashboard.js';
import {
  Cloud, Process, Session, assertDenied, assertStopped, assertUntouched, notesOf, textOf, waitFor, workloadArgv,
} from './lib/index.js';
import { ScriptedDaemon } from './lib/scripted-daemon.js';

const CREATE = 'cloud_sandbox_create';
const NOT_KNOWN = 'Nothing shows that this has reached the agent.';
const until = (session, file) => ({ steps: [{ until: session.scratch.path(file) }] });

/** Waits for the call of `tool` that has these members, and gives all that the daemon knows of it. */
const callOf = (dashboard, tool, members = {}) =>
  waitFor(`a call of ${tool} with ${JSON.stringify(members)}`, async () => {
    const rows = (await dashboard.get('overview')).calls.filter((row) => row.tool === tool);
    const calls = await Promise.all(rows.map(({ id }) => dashboard.get(`call?id=${id}`)));
    return calls.find((call) => Object.entries(members).every(([name, value]) => call[name] === value));
  });

test('what the page says', async (t) => {
  const cloud = await Cloud.open(t);
  const daemon = await openWatched(t, {
    policy: { resources: { user: { processes: 900 } }, ...vmPolicy({ max_live: 5 }) },
  });
  let dashboard = await Dashboard.open(daemon);
  const page = await dashboard.browse(t);
  const { region, row, panel, go } = partsOf(page);
  await region('Calls').waitFor();
  const open = async (tool, members) => {
    const call = await callOf(dashboard, tool, members);
    await go({ call: call.id });
    await sees(panel, call.id);
    return call;
  };

  await t.test("a tool and a call show the session's lower limit, and two sessions of one name differ", async () => {
    const twin = (processes) => daemon.session({
      flags: ['--name', 'twin'], policy: { resources: { call: { processes: 100 }, session: { processes } } },
    });
    const [tight, loose] = [await twin(20), await twin(500)];
    const [tightId, looseId] = (await daemon.list()).map(({ id }) => id);
    assertUntouched(await loose.work('idle'));
    assertStopped(await tight.work('fork 60', { until: 'never' }), 'processes');

    await sees(row('Calls', `twin (${tightId})`), /Stopped.*\d+ \/ 20session's limit/);
    await sees(row('Calls', `twin (${looseId})`), /Done.*1 \/ 100/);
    await row('Sessions', tightId).waitFor();
    await open('work', { state: 'stopped' });
    await sees(panel, /processes20 for the session100 for the call900 for the user \(by the ceiling\)[\d,]+ for the host/);
    await panel.getByRole('img', { name: /^Processes: peak \d+, the session's limit 20$/ }).waitFor();

    await go({ view: 'tools' });
    const tools = (id) => page.getByRole('region').filter({ hasText: `session ${id}` });
    await sees(tools(tightId).getByRole('row'), /processes20 for the session100 for the call/);
    await sees(tools(looseId).getByRole('row'), /processes100 for the call$/);
    await sees(tools(looseId), /share with othersprocesses500 for the session900 for the user/);
    await Promise.all([tight.close(), loose.close()]);
  });

  await t.test('under --observe, the meter has the limit that is enforced', async () => {
    const watched = await daemon.session({ flags: ['--observe'], policy: { resources: { call: { processes: 4, memory: '64MiB' } } } });
    assertUntouched(await watched.call('tried', { steps: [{ run: workloadArgv('fork 6') }] }));
    await go({});
    await sees(row('Calls', 'tried'), /\d+ \/ 900user's limit/);
    await open('tried');
    await sees(panel, /processes900 for the user \(by the ceiling\)4 for the call \(only observed\)/);
    await watched.close();
  });

  await t.test('a sandbox of two policies is one row, which says why it is overdue and what comes next', async () => {
    const session = await daemon.session({
      server: cloud.server, flags: ['--name', 'cloud', '--grant', 'alice'], policy: vmPolicy({ max_live: 2, ttl: '1s' }),
    });
    cloud.failures.DELETE = Infinity;
    assertUntouched(await session.call(CREATE));
    await daemon.audit.event('sandbox.create', { id: 'vm-1', ceiling: true });
    const limits = /max_live2 for vm sandboxes5 for vm sandboxes \(by the ceiling\)ttl1s for vm sandboxes/;
    await go({ view: 'tools' });
    await sees(page.getByRole('row').filter({ hasText: CREATE }), limits);
    await open(CREATE);
    await sees(panel, limits);

    await go({ view: 'sandboxes' });
    await sees(row('Sandboxes', 'vm-1'), /OverdueIts ttl has run out\.Its destroy has failed \d+ times?: .*busy.*Its session will try again in/);
    assert.equal(await row('Sandboxes', 'vm-1').count(), 1);
    await session.close();
    await sees(row('Sandboxes', 'vm-1'), 'It will be destroyed once a session of cloud runs for alice.');
    assert.equal(await row('Sandboxes', 'vm-1').count(), 1);
  });

  const session = await daemon.session({
    policy: {
      resources: { call: { processes: 700 } },
      tools: {
        no: { action: 'deny' }, risky: { action: 'require_approval' }, small: { resources: { processes: 4 } },
        single: { resources: { concurrent_calls: 1 } },
      },
    },
  });

  await t.test('a denial shows the very text that the agent read', async () => {
    const result = await session.call('no');
    assertDenied(result);
    await open('no');
    await sees(panel, `The agent was told${textOf(result)}`);
  });

  await t.test('a stop after the reply counts as told only once a later result has carried it', async () => {
    await session.call('small', { steps: [{ start: workloadArgv('fork 20', session.scratch, { after: 'now' }) }] });
    session.scratch.write('now');
    await open('small', { state: 'stopped' });
    await sees(panel, new RegExp(`Why it was stoppedforkfence: stopped small.*${NOT_KNOWN}`));
    assert.doesNotMatch(await panel.textContent(), /was told/);
    const [note] = notesOf(await session.call('other'));
    await sees(panel, `The agent was told${note}`);
  });

  await t.test('a storm of 300 keeps its tree', async () => {
    await session.launch(['/bin/sh', '-c', 'for i in $(seq 150); do (/bin/true leaf; exit 3) & done; wait']);
    await open('work', { state: 'ok', session: (await daemon.list()).at(-1).id });
    await sees(panel, '302 processes in all');
    assert.equal(await panel.locator('.tree > li').count(), 1);
    await sees(panel.locator('.tree > li > ul > li'), /^150 ×forked, with no execexit 3150 ×\/bin\/true leafexit 0$/);
    assert.doesNotMatch(await panel.textContent(), /not shown/);
  });

  await t.test('queued and held calls have rows, also after a restart, which calls no command a bare fork', async () => {
    const cancel = new AbortController();
    const first = session.call('single', until(session, 'go'));
    const queued = session.call('single');
    const cancelled = session.call('single', {}, { signal: cancel.signal }).catch(() => {});
    const held = session.call('risky');
    await go({ show: 'all' });
    await row('Calls', /single.*Queued/).nth(1).waitFor();
    cancel.abort();
    await cancelled;
    await sees(row('Calls', 'single'), 'Cancelled');
    const idle = session.work('fork 1', { ready: 'pid', until: 'go' });
    await Process.announced(session.scratch, 'pid');

    await daemon.restart();
    dashboard = await Dashboard.open(daemon);
    await page.goto(dashboard.link);
    await sees(row('Calls', 'risky'), 'Held');
    await sees(region('Denials by rule'), /No rule has denied a call since .*\d/);
    await row('Calls', /single.*Queued/).click();
    await sees(panel, /waits in its gate for its turn.*concurrent_calls1 for the call/);
    await open('work');
    await sees(panel, "Processes that ended before the daemon's start are not known.");
    assert.doesNotMatch(await panel.textContent(), /Queued/);
    await sees(panel.locator('.tree'), /^\d+command line not known.*running\d+forked, with no exec.*running$/);
    session.scratch.write('go');
    await sees(panel.locator('.tree'), /^\d+command line not knownexit 0/);

    assert.equal((await dashboard.decide((await callOf(dashboard, 'risky')).id, true)).status, 204);
    for (const result of await Promise.all([first, queued, held, idle])) assertUntouched(result);
    await sees(row('Calls', 'risky'), 'Done');
    await row('Calls', /single.*Done/).nth(1).waitFor();
    assert.equal(await row('Calls', /single|risky/).count(), 3);
  });
});

test('the agent counts as told only once the answer is written, by a gate, a hook or exec', async (t) => {
  const daemon = await openWatched(t);
  const dashboard = await Dashboard.open(daemon);
  const denying = (...tools) => ({ tools: Object.fromEntries(tools.map((tool) => [tool, { action: 'deny' }])) });
  const raw = await daemon.rawSession({ policy: denying('batched', 'alone', 'unanswerable') });
  const call = (id, name, args) => ({ jsonrpc: '2.0', id, method: 'tools/call', params: { name, arguments: args } });

  raw.send(JSON.stringify([call('a', 'batched'), call('b', 'slow', until(raw, 'go'))]));
  raw.send(call(undefined, 'unanswerable'));
  await raw.call('alone');
  await callOf(dashboard, 'alone', { was_told: true });
  await callOf(dashboard, 'batched', { state: 'denied', was_told: false });
  raw.scratch.write('go');
  await callOf(dashboard, 'batched', { was_told: true });
  await callOf(dashboard, 'unanswerable', { state: 'denied', was_told: false });

  // A client that reads nothing cannot take an answer that is larger than its pipe.
  const deaf = await daemon.rawSession({ policy: { resources: { call: { processes: 4 } } } });
  deaf.child.stdout.pause();
  deaf.send(call('c', 'unread', { steps: [{ run: workloadArgv('fork 20') }, { fail: 'x'.repeat(2 ** 21) }] }));
  const { stopped } = await callOf(dashboard, 'unread', { state: 'stopped' });
  await callOf(dashboard, 'unread', { told: stopped, was_told: false });
  deaf.child.stdout.resume();

  const policy = daemon.scratch.write('exec.json', JSON.stringify(denying('command')));
  const { stderr } = await daemon.command(['exec', '--policy', policy, '--tool', 'command', '--', 'true']);
  await callOf(dashboard, 'command', { was_told: true, told: stderr.trim() });

  const agent = await StandIn.start(t, { daemon, policy: { resources: { call: { processes: 10 } }, ...denying('small') } });
  const { denial } = await agent.call('small idle');
  await callOf(dashboard, 'small', { was_told: true, told: denial });
  const storm = agent.bash('workload fork 50');
  await agent.before(storm);
  await (await agent.startCommand(storm)).ended();
  await callOf(dashboard, 'workload', { state: 'stopped', was_told: false });
  const notes = await agent.after(storm, 'PostToolUseFailure');
  await callOf(dashboard, 'workload', { was_told: true, told: notes });
});

for (const [name, opened, expected] of [
  ['a gate sends no report to an older daemon that has a dashboard', {}, []],
  ['a gate reports a queued call and a denial, and nothing about a call that goes at once', { takes_reports: true }, [['queued', 2], ['told', 3]]],
]) {
  test(name, async (t) => {
    const daemon = await ScriptedDaemon.open();
    daemon.unanswered.add('open');
    const opening = Session.open(t, {
      daemon, policy: { tools: { no: { action: 'deny' }, single: { resources: { concurrent_calls: 1 } } } },
    });
    daemon.tell(await daemon.hears('open'), { op: 'opened', session: 'scripted', mechanism: 'none', watched: true, ...opened });
    const session = await opening;
    const calls = [session.call('single', until(session, 'go')), session.call('single')];
    assertDenied(await session.call('no'));
    session.scratch.write('go');
    await Promise.all(calls);
    await session.close();
    assert.deepEqual([...daemon.all('queued'), ...daemon.all('told')].map(({ op, n }) => [op, n]), expected);
  });
}
