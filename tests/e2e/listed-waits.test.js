// Where a call that waits for room is shown.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Dashboard, openWatched } from './lib/dashboard.js';
import { FORKFENCE, NOBODY, assertStopped, forkfence, waitFor } from './lib/index.js';
import { Terminal } from './lib/terminal.js';
import { OWN, SHARED, assertFinished, shell, startCall, waitingCalls } from './lib/waiting.js';

const MEMORY = "memory under the session's limit of 128MiB";
const PROCESSES = "processes under the session's limit of 12";
const LEAST_WAIT_MS = 300;

/** Starts a session whose first call holds all the room, and whose second call waits in the way `how`. */
async function crowd(daemon, how) {
  const [resources, mode] = how === 'paused'
    ? [{ session: SHARED, call: OWN }, 'allocate 80']
    : [{ session: { processes: 12, on_limit: 'wait' }, call: { processes: 9 } }, 'fork 8'];
  const session = await daemon.session(shell(resources, { flags: ['--name', `${how}-server`] }));
  const first = startCall(session, 'first', mode);
  await first.peak();
  const second = startCall(session, 'second', mode);
  const { id } = await waitFor('a wait that is long enough', async () =>
    (await waitingCalls(daemon, how)).find(({ waited_ms }) => waited_ms >= LEAST_WAIT_MS));
  return { id, first, second };
}

async function waitMetrics(dashboard) {
  const { text } = await dashboard.request('/metrics');
  const value = (name) => Number(text.match(new RegExp(`^forkfence_${name} (\\S+)$`, 'm'))[1]);
  return { held: value('calls_waiting{state="held"}'), paused: value('calls_waiting{state="paused"}'), seconds: value('call_wait_seconds_total') };
}

const WAYS = [['paused', MEMORY, 'Paused'], ['held', PROCESSES, 'Not begun']];

for (const [how, cause, label] of WAYS) {
  test(`a ${how} call shows with its cause in ps, top, the metrics and then the log`, async (t) => {
    const daemon = await openWatched(t);
    const dashboard = await Dashboard.open(daemon);
    const { id, first, second } = await crowd(daemon, how);

    assert.match((await daemon.command(['ps'])).stdout, new RegExp(`^${id} .* ${how} +run\n  has waited \\d+s for ${cause}$`, 'm'));
    assert.deepEqual(await waitMetrics(dashboard), { held: 0, paused: 0, [how]: 1, seconds: 0 });
    assert.deepEqual((await (await Dashboard.open(daemon, { uid: NOBODY })).get('overview')).waiting, []);
    const top = new Terminal(t, [FORKFENCE, 'top', '--socket', daemon.socket]);
    await top.shows(new RegExp(`2 calls \\(1 waiting\\)[^]*^ {3}#2 run .* ${how}\n {5}has waited \\d+s for ${cause}$`, 'm'));

    for (const call of [first, second]) assertFinished(await call.release());
    const [other, end] = await Promise.all([id.replace(/2$/, '1'), id].map((call) => daemon.audit.event('call.end', { call })));
    const spent = { paused: end.paused_ms, held: end.waited_ms - end.paused_ms };
    assert.ok(spent[how] >= LEAST_WAIT_MS, JSON.stringify(end));
    assert.deepEqual([end.waited_for, end.reply_paused_ms], [cause, end.paused_ms]);
    assert.deepEqual(await waitMetrics(dashboard), { held: 0, paused: 0, seconds: (other.waited_ms + end.waited_ms) / 1000 });
    const { stdout } = await forkfence(['events', '--event', 'call.end', daemon.audit.path]);
    assert.match(stdout, new RegExp(`${id} run .* waited_ms=${end.waited_ms} waited_for="${cause}"`));
  });

  test(`the dashboard shows a ${how} call with its cause, and then how long it waited`, async (t) => {
    const daemon = await openWatched(t);
    const page = await (await Dashboard.open(daemon)).browse(t);
    const region = (name) => page.getByRole('region', { name, exact: true });
    const { id, first, second } = await crowd(daemon, how);

    await region('Waiting for room').getByRole('row').filter({ hasText: `run${how}-server (${id.split('-')[0]})${label}${cause}` }).waitFor();
    if (how === 'paused') await region('Calls').getByText('Paused', { exact: true }).waitFor();
    for (const call of [first, second]) assertFinished(await call.release());
    await region('Waiting for room').waitFor({ state: 'detached' });
    await region('Calls').locator(`[data-key="${id}"]`).click();
    await region('Call').filter({ hasText: new RegExp(`Waited[\\d.]+ m?s for ${cause}`) }).waitFor();
    assert.deepEqual(page.complaints, []);
  });
}

test('top kills a paused call from the row that says what it waits for', async (t) => {
  const daemon = await openWatched(t);
  const { id, first, second } = await crowd(daemon, 'paused');
  const top = new Terminal(t, [FORKFENCE, 'top', '--socket', daemon.socket]);

  await top.shows(/has waited/);
  top.press('p', 'End', 'k');
  await top.shows(new RegExp(`Kill the call ${id} \\(run\\)\\?`));
  top.press('y');
  await top.shows(/Killed/);
  assertStopped(await second.result, 'an operator');
  assertFinished(await first.release());
});
