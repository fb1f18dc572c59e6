import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { Dashboard, openWatched, partsOf, sees } from './lib/dashboard.js';
import { DAY, HOUR, LoggedSession, busyLog, callsIn, groupsOf, parseLog, referenceReport } from './lib/history.js';
import { Daemon, Scratch, Session, assertDenied, assertStopped, assertUntouched, forkfence } from './lib/index.js';

const NOW = Date.now();
const HOSTILE = '<img src=x onerror=alert(1)>\u202e';

async function openWithLog(t, text) {
  const daemon = new Daemon({ flags: ['--listen', '0'] });
  t.after(() => daemon.close());
  writeFileSync(daemon.audit.path, text);
  await daemon.start();
  assert.equal((await daemon.command(['report'])).status, 0); // which waits until the history is whole
  return daemon;
}

const regionOf = (page, name) => partsOf(page).region(name);
const idsIn = (region) => region.locator('tbody tr').evaluateAll((rows) => rows.map((row) => row.dataset.key));

/** The ids of every page of a search. */
async function searchAll(dashboard, query) {
  const ids = [];
  for (let found = { has_older: true }; found.has_older; ) {
    found = await dashboard.get(`history?${new URLSearchParams({ ...query, id: ids.at(-1) ?? '' })}`);
    ids.push(...found.calls.map(({ id }) => id));
    assert.equal(found.has_older, ids.length < found.total);
  }
  return ids;
}

test('a search gives each matching call once, newest first, and only to whom it may', async (t) => {
  const burst = new LoggedSession({ uid: 61001, name: 'burst' });
  const text = busyLog(1200, NOW - 10 * DAY, NOW - DAY) + burst.start(NOW - HOUR) +
    Array.from({ length: 120 }, () => burst.call(NOW - HOUR, 'same_instant')).join('');
  const daemon = await openWithLog(t, text);
  const calls = [...callsIn(parseLog(text)).values()].reverse();
  const matching = (wanted) => calls.filter(wanted).map(({ id }) => id);
  const root = await Dashboard.open(daemon);
  const [since, until] = [calls[900].started, calls[400].started];

  for (const [query, wanted] of [
    [{}, () => true],
    [{ user: 'root' }, ({ user }) => user === 0],
    [{ user: '0' }, ({ user }) => user === 0],
    [{ server: 'cloud', tool: 'tool_2' }, ({ server, tool }) => server === 'cloud' && tool === 'tool_2'],
    ...['ok', 'stopped', 'denied', 'cancelled', 'open'].map((state) => [{ state }, (call) => call.state === state]),
    [{ since, until, user: '61002' }, ({ started, user }) => started >= since && started <= until && user === 61002],
    [{ session: burst.id }, ({ server }) => server === 'burst'],
  ]) {
    assert.ok(matching(wanted).length > 0, JSON.stringify(query));
    assert.deepEqual(await searchAll(root, query), matching(wanted), JSON.stringify(query));
  }
  assert.deepEqual(await searchAll(root, { tool: "' OR 1 --" }), []);
  for (const query of ['history?state=fine', 'history?since=-1', 'history?until=soon', 'report?by=pod'])
    assert.equal((await root.request(`/api/${query}`)).status, 400, query);

  const other = await Dashboard.open(daemon, { uid: 61002 });
  assert.deepEqual(await searchAll(other, {}), matching(({ user }) => user === 61002));
  for (const query of [{ user: '61001' }, { session: burst.id }]) assert.deepEqual(await searchAll(other, query), []);
  const { users, servers, begins } = await other.get('history');
  assert.deepEqual([users, servers], [['61002'], ['cloud', 'shell', 'trial']]);
  assert.equal(begins, calls.findLast(({ user }) => user === 61002).started);
  assert.equal((await other.request(`/api/call?id=${burst.lastCall}`)).status, 404);
  assert.equal((await root.get(`call?id=${burst.lastCall}`)).tool, 'same_instant');
  assert.deepEqual(Object.keys(groupsOf(await other.get('report?by=user'))), ['61002']);
});

test('a call of a session that an operator stopped names that operator, and a call that had ended does not', async (t) => {
  const session = new LoggedSession();
  const text = session.start(NOW - HOUR) + session.call(NOW - HOUR, 'before') + session.decide(NOW - HOUR + 10, 'during') +
    session.line(NOW - HOUR + 20, 'kill', { call: null, uid: 7 }) + session.end(NOW - HOUR + 30, 'during', { outcome: 'stopped' });
  const { calls } = await (await Dashboard.open(await openWithLog(t, text))).get('history');
  assert.deepEqual(calls.map(({ tool, killer }) => [tool, killer]), [['during', 7], ['before', null]]);
});

test("a report's steps add up to its total, and answers that come late reach the right request", async (t) => {
  const text = busyLog(1200, NOW - 10 * DAY, NOW - HOUR);
  const dashboard = await Dashboard.open(await openWithLog(t, text));
  const since = NOW - 7 * DAY;
  const [report, sandboxes, found] = await Promise.all(
    [`report?by=tool&since=${since}&step=${DAY}`, 'sandboxes', 'history'].map((path) => dashboard.get(path)));
  assert.deepEqual([sandboxes.sandboxes, found.total, report.steps.length], [[], 1200, 8]);
  const events = parseLog(text);
  for (const [i, step] of report.steps.slice(0, 7).entries()) {
    const groups = Object.values(referenceReport(events, { by: 'tool', since: since + i * DAY, until: since + (i + 1) * DAY - 1 }));
    assert.equal(step.cpu_ms, groups.reduce((sum, { cpu_ms }) => sum + cpu_ms, 0));
  }
  for (const key of ['calls', 'stopped', 'sandbox_ms'])
    assert.equal(report.steps.reduce((sum, step) => sum + step[key], 0), report.total[key], key);
});

test('after a restart the page has the stopped calls, each with its reason', async (t) => {
  const daemon = await openWatched(t);
  const session = await daemon.session({ policy: { resources: { call: { processes: 8 } }, tools: { wipe: { action: 'deny' } } } });
  assertStopped(await session.work('fork 50'), 'processes');
  assertDenied(await session.call('wipe'));
  assertUntouched(await session.call(HOSTILE));
  await session.close();
  await daemon.idle();
  await daemon.restart('SIGKILL');

  const page = await (await Dashboard.open(daemon)).browse(t);
  const earlier = regionOf(page, "Before the daemon's start");
  await sees(earlier, '3 calls in the history');
  await sees(earlier, '<img src=x onerror=alert(1)>\\u202e');
  await regionOf(page, 'Calls').getByRole('link', { name: /^Stopped/ }).click();
  await sees(earlier, '1 call in the history');
  await sees(regionOf(page, 'Calls'), 'None among the recent calls. The daemon has run since');
  await earlier.getByRole('link', { name: 'work', exact: true }).click();
  await sees(regionOf(page, 'Call'), /Why it was stopped.*reached its limit of 8 processes.*Peaks8 processes.*First ran\S*workload/);
  assert.doesNotMatch(await regionOf(page, 'Call').textContent(), /agent was told/);
  assert.deepEqual(page.complaints, []);
});

test('the History and Report views in Chromium', async (t) => {
  const text = busyLog(1200, NOW - 10 * DAY, NOW - HOUR);
  const calls = [...callsIn(parseLog(text)).values()].reverse();
  const page = await (await Dashboard.open(await openWithLog(t, text))).browse(t, { timezoneId: 'UTC', locale: 'en-GB' });
  const history = regionOf(page, 'History');
  const minute = (time) => new Date(time).toISOString().slice(0, 16);

  async function shows(wanted, from = 0) {
    const ids = calls.filter(wanted).map(({ id }) => id);
    await sees(history, `${ids.length.toLocaleString('en-US')} calls match`);
    await history.locator(`tbody tr:first-child[data-key="${ids[from]}"]`).waitFor();
    assert.deepEqual(await idsIn(history), ids.slice(from, from + 50));
  }

  async function enter(label, value) {
    await history.getByLabel(label, { exact: true }).fill(value);
    await history.getByLabel(label, { exact: true }).blur();
  }

  await t.test('it pages both ways, and says where it begins', async () => {
    await page.getByRole('link', { name: 'History', exact: true }).click();
    await shows(() => true);
    const day = new Date(NOW - 10 * DAY).toLocaleDateString('en-GB', { year: 'numeric', month: 'short', day: 'numeric', timeZone: 'UTC' });
    await sees(history, new RegExp(`The history begins on ${day} .* It keeps calls for 90 days, up to 512 MiB`));
    for (const [link, from] of [['Older', 50], ['Older', 100], ['Newer', 50]]) {
      await history.getByRole('link', { name: link }).click();
      await shows(() => true, from);
    }
  });

  await t.test('each field narrows the search, which outlasts a reload', async () => {
    const [from, to] = [NOW - 9 * DAY, NOW - 2 * DAY].map(minute);
    const conditions = [];
    const all = (call) => conditions.every((condition) => condition(call));
    for (const [change, condition] of [
      [() => enter('From', from), ({ started }) => minute(started) >= from],
      [() => enter('To', to), ({ started }) => minute(started) <= to],
      [() => enter('User', '61001'), ({ user }) => user === 61001],
      [() => enter('Server', 'shell'), ({ server }) => server === 'shell'],
      [() => history.getByLabel('State').selectOption('Done'), ({ state }) => state === 'ok'],
      [() => enter('Tool', 'tool_1'), ({ tool }) => tool === 'tool_1'],
    ]) {
      await change();
      conditions.push(condition);
      await shows(all);
    }
    await page.reload();
    await shows(all);
    assert.deepEqual([await history.getByLabel('State').inputValue(), await history.getByLabel('From').inputValue()], ['ok', from]);
    await history.getByRole('link', { name: 'Clear the search' }).click();
    await shows(() => true);
    assert.equal(await history.getByLabel('Tool', { exact: true }).inputValue(), '');
  });

  await t.test('the report plots the period, and a row narrows it', async () => {
    const ended = calls.filter(({ state }) => state !== 'open');
    const plot = (name) => regionOf(page, 'Report').getByRole('img', { name, exact: true });
    await page.getByRole('link', { name: 'Report', exact: true }).click();
    await page.getByRole('link', { name: '30 days' }).click();
    await plot(`Calls: ${ended.length.toLocaleString('en-US')}`).waitFor();
    assert.equal(await plot(`Stopped: ${ended.filter(({ state }) => state === 'stopped').length}`).locator('rect').count(), 30);
    await sees(regionOf(page, 'Report'), 'The history begins only on');
    await regionOf(page, 'Sums').getByRole('link', { name: '61003' }).click();
    await plot(`Calls: ${ended.filter(({ user }) => user === 61003).length}`).waitFor();
    await page.getByRole('link', { name: 'By server' }).click();
    const own = ended.filter(({ user, server }) => user === 61003 && server === 'cloud');
    await regionOf(page, 'Sums').getByRole('row', { name: new RegExp(`^cloud ${own.length} `) }).waitFor();
    assert.deepEqual(page.complaints, []);
  });
});

test('while the history is busy or fails, calls that await approval still come up', async (t) => {
  const daemon = await openWatched(t);
  const session = await daemon.session({ policy: { tools: { risky: { action: 'require_approval' } } } });
  const dashboard = await Dashboard.open(daemon);
  const page = await dashboard.browse(t);
  let answer = () => {};
  await page.route('**/api/history?*', (route) => answer(route));
  await page.getByRole('link', { name: 'History', exact: true }).click();
  await sees(regionOf(page, 'History'), 'The history does not answer: it is busy');

  const held = session.call('risky');
  await page.getByRole('button', { name: /^Approve/ }).click();
  assertUntouched(await held);
  answer = (route) => route.fulfill({ status: 503, body: 'too many requests wait for the history' });
  await page.reload();
  await sees(regionOf(page, 'History'), 'too many requests');
  answer = (route) => route.continue();
  await sees(regionOf(page, 'History'), '1 call matches');
});

test('the page of a private daemon says that it keeps no history', async (t) => {
  const state = new Scratch().path('state');
  const session = await Session.open(t, { audit: false, flags: ['--dashboard', '0', '--state', state] });
  assertUntouched(await session.call('work'));
  const page = await (await Dashboard.open({ command: (args) => forkfence([...args, '--state', state]) })).browse(t);
  for (const view of ['History', 'Report']) {
    await page.getByRole('link', { name: view, exact: true }).click();
    await sees(regionOf(page, view), 'This daemon keeps no history');
  }
  assert.deepEqual(page.complaints, []);
});
