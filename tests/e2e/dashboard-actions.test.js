// Stopping calls, sessions and sandboxes from the dashboard.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { Dashboard, openWatched, partsOf, sees, vmPolicy } from './lib/dashboard.js';
import { Cloud, NOBODY, Process, STRANGER, Scratch, assertUntouched, forkfence, textOf, workloadArgv } from './lib/index.js';
import { shell, startCall, waitingCalls } from './lib/waiting.js';

const CREATE = 'cloud_sandbox_create';

async function startIdle(session, name) {
  const result = session.work('idle', { ready: name, until: 'never' });
  result.catch(() => {});
  return { result, process: await Process.announced(session.scratch, name) };
}

test('acting from the page', async (t) => {
  const cloud = await Cloud.open(t);
  const daemon = await openWatched(t);
  const page = await (await Dashboard.open(daemon, { uid: NOBODY })).browse(t);
  const { region, row, dialog, panel, go } = partsOf(page);
  const press = (where, name) => where.getByRole('button', { name }).click();
  const session = await daemon.session({ uid: NOBODY, flags: ['--name', 'worker'] });
  const running = await startIdle(session, 'first');
  const [{ id: sessionId, calls: [{ id: callId }] }] = await daemon.list();

  await t.test('a page with a plain token says how to get the right', async () => {
    await go({ call: callId });
    await press(panel, /^Stop/);
    await sees(dialog, /may not stop the call.*forkfence dashboard --control/);
    assert.deepEqual(await dialog.getByRole('button').allTextContents(), ['Close']);
    await page.keyboard.press('Escape');
    await page.goto((await Dashboard.open(daemon, { uid: NOBODY, control: true })).link);
    await region('Sessions').waitFor();
  });

  await t.test('a call is stopped only once a question that names it is confirmed', async () => {
    await row('Calls', 'work').click();
    await press(panel, /^Stop/);
    await sees(dialog, `Stop the call ${callId} of work on worker?`);
    await press(dialog, 'Cancel');
    await press(panel, /^Stop/);
    assert.ok(running.process.alive);
    await press(dialog, 'Stop');
    assert.match(textOf(await running.result), /an operator stopped this call/);
    await running.process.gone();
    await sees(page.getByRole('status'), `Stopped the call ${callId}`);
    await sees(panel, /Stopped.*The agent was told.*an operator stopped this call/);
    assert.deepEqual(daemon.audit.events('kill').map(({ call, uid }) => [call, uid]), [[callId, NOBODY]]);
  });

  await t.test('a session is stopped, and another of its name is not', async () => {
    const other = await daemon.session({ uid: NOBODY, flags: ['--name', 'worker'] });
    const { process } = await startIdle(session, 'second');
    await go({ show: 'all' });
    await press(row('Sessions', sessionId), /^Stop/);
    await sees(dialog, `Stop the session ${sessionId} of worker?`);
    await press(dialog, 'Stop');
    await Promise.all([process.gone(), session.gate.gone()]);
    assert.equal((await daemon.audit.event('kill', { session: sessionId, call: null })).uid, NOBODY);
    assertUntouched(await other.call('work'));
  });

  await t.test('one sandbox is destroyed, and another forgotten', async () => {
    const policy = vmPolicy({ create: { tool: 'box_create', id: 'args.name' }, destroy: { tool: 'box_delete', id: 'args.name' } });
    const boxes = await daemon.session({ server: cloud.server, policy });
    const odd = 'a&b +%41\u202e';
    for (const name of [odd, 'spare']) assertUntouched(await boxes.call('box_create', { name }));
    await page.goto((await Dashboard.open(daemon, { control: true })).link);
    await region('Calls').filter({ hasText: 'box_create' }).waitFor();
    await go({ view: 'sandboxes' });
    await press(row('Sandboxes', 'a&b'), /^Destroy/);
    await sees(dialog, 'Destroy the vm sandbox a&b +%41\\u202e of');
    await press(dialog, 'Destroy');
    await daemon.audit.event('sandbox.destroy', { id: odd, reason: 'kill' });
    assert.equal((await daemon.audit.event('sandbox.kill', { id: odd })).uid, 0);

    await press(row('Sandboxes', 'spare'), /^Forget/);
    await sees(dialog, /Forget the vm sandbox spare .*Nothing is destroyed/);
    await press(dialog, 'Forget');
    await sees(region('Sandboxes'), 'No call has a live sandbox');
    assert.equal((await daemon.audit.event('sandbox.destroy', { id: 'spare', reason: 'forget' })).uid, 0);
    assert.deepEqual([...cloud.live], ['home/spare']);
  });

  await t.test('a container is stopped', async () => {
    // A shell that has the name and the arguments of Podman's conmon stands in for it.
    const scratch = new Scratch(NOBODY);
    const id = 'c'.repeat(64);
    copyFileSync('/bin/sh', scratch.path('conmon'));
    const conmon = [scratch.path('conmon'), scratch.write('entry', 'shift 4; "$@"'), '-c', id, '-u', id];
    const podman = ['sh', '-c', '"$@"; exit', 'podman', ...conmon, ...workloadArgv('idle', scratch, { ready: 'up', until: 'never' })];
    const ended = daemon.command(['exec', '--tool', 'shell', '--', ...podman], { uid: NOBODY });
    const entry = await Process.announced(scratch, 'up');
    await press(row('Sandboxes', 'container'), /^Stop/);
    await sees(dialog, `Stop the container ${id.slice(0, 12)} of`);
    await press(dialog, 'Stop');
    assert.match((await ended).stderr, /an operator stopped container c{12}/);
    await entry.gone();
    const { session: owner } = await daemon.audit.event('sandbox.create', { id });
    assert.equal((await daemon.audit.event('kill', { session: owner })).uid, 0);
  });

  await t.test('a call that has not begun for want of room is stopped', async () => {
    const tight = await daemon.session(shell({ session: { processes: 11, on_limit: 'wait' }, call: { processes: 9 } }));
    const blocker = startCall(tight, 'blocker', 'fork 8');
    await blocker.peak();
    const held = startCall(tight, 'held', 'idle');
    const [{ id }] = await waitingCalls(daemon, 'held');
    await press(row('Waiting for room', 'Not begun'), /^Stop/);
    await press(dialog, 'Stop');
    assert.match(textOf(await held.result), /an operator stopped it while it waited/);
    assert.equal((await daemon.audit.event('kill', { call: id })).uid, 0);
    assertUntouched(await blocker.release());
    assert.deepEqual(page.complaints, []);
  });
});

test("the routes need --control, and then have only the rights of the token's user", async (t) => {
  const cloud = await Cloud.open(t);
  const daemon = await openWatched(t, { policy: vmPolicy(), flags: ['--approvers', `${STRANGER}`] });
  const [plain, approver, owner] = await Promise.all(
    [{}, { uid: STRANGER, control: true }, { uid: NOBODY, control: true }].map((options) => Dashboard.open(daemon, options)));
  const session = await daemon.session({ server: cloud.server });
  assertUntouched(await session.call(CREATE));
  const [{ id }] = await daemon.list();
  await daemon.audit.event('sandbox.create');
  assert.deepEqual([plain.control, owner.control], [false, true]);

  for (const [route, target] of [['stop', id], ['stop-container', id], ['destroy', 'vm-1'], ['forget', 'vm-1']]) {
    const refused = await plain.act(route, target);
    assert.equal(refused.status, 403);
    assert.match(refused.text, /forkfence dashboard --control/);
    assert.equal((await approver.act(route, target)).status, 404);
    assert.equal((await owner.act(route, '')).status, 400);
    assert.equal((await owner.act(route, 'x'.repeat(3000))).status, 400);
    assert.equal((await owner.request(`/api/${route}?target=${target}`)).status, 405);
  }
  assertUntouched(await session.call('box_work'));
  assert.deepEqual((await plain.get('sandboxes')).sandboxes.map(({ state }) => state), ['live']);

  const root = await Dashboard.open(daemon, { control: true });
  await session.close();
  const { status, text } = await root.act('destroy', 'vm-1');
  assert.equal(status, 200);
  assert.match(JSON.parse(text).remark, /^vm-1 will be destroyed as soon as a session of/);
});

test('--control claims no right that an older daemon has not given', async (t) => {
  const socket = new Scratch().path('socket');
  const answer = { op: 'done', link: 'http://127.0.0.1:1/#ticket=a', url: 'http://127.0.0.1:1', token: 'b' };
  const older = createServer((peer) => peer.once('data', () => peer.end(`${JSON.stringify(answer)}\n`))).listen(socket);
  t.after(() => older.close());
  await once(older, 'listening');
  const { status, stdout, stderr } = await forkfence(['dashboard', '--control', '--json', '--socket', socket]);
  assert.deepEqual([status, JSON.parse(stdout).dashboards[0].control], [1, false]);
  assert.match(stderr, /too old for --control/);
});
