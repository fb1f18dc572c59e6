// Where the bytes that a call has written are shown.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Dashboard, openWatched } from './lib/dashboard.js';
import { Daemon, FORKFENCE, Process, Session, assertUntouched, callLimits, forkfence, workloadArgv } from './lib/index.js';
import { Terminal } from './lib/terminal.js';

const mib = (bytes) => Math.round(bytes / 2 ** 20);
const write = (count, path) => ({ run: ['dd', 'if=/dev/zero', `of=${path}`, 'bs=1M', `count=${count}`, 'status=none'] });

test('the bytes that a call has written are shown against its limit', async (t) => {
  const daemon = await openWatched(t);
  const dashboard = await Dashboard.open(daemon);
  const session = await daemon.session({ flags: ['--name', 'shell'], ...callLimits({ disk_writes: '64MiB' }) });
  const { scratch } = session;
  assertUntouched(await session.steps('build', [write(16, scratch.path('out'))]));
  const running = session.steps('pack', [write(24, scratch.path('tar')), { run: workloadArgv('idle', scratch, { ready: 'job', until: 'done' }) }]);
  await Process.announced(scratch, 'job');

  await t.test('in ps', async () => {
    const [listed] = await daemon.list();
    const { usage, limits } = listed.calls.find(({ tool }) => tool === 'pack');
    assert.deepEqual([mib(listed.usage.disk_write_bytes), listed.limits.disk_write_bytes], [40, null]);
    assert.deepEqual([mib(usage.disk_write_bytes), limits.disk_write_bytes], [24, 64 * 2 ** 20]);
    const { stdout } = await daemon.command(['ps']);
    assert.match(stdout, /^ID +PROCESSES +MEMORY +WRITTEN +STATE +NAME\n.* 40M +open +root: shell$/m);
    assert.match(stdout, / 24M\/64M +running +pack$/m);
  });

  await t.test('in top, where a narrow terminal has the column only while it is sorted by', async () => {
    const argv = [FORKFENCE, 'top', '--socket', daemon.socket];
    await new Terminal(t, argv, { columns: 90 }).shows(/TIME .* WRITTEN +STATE\n.* 40M +open\n[^]*pack .* 24M\/64M +running/);
    const narrow = new Terminal(t, argv);
    await narrow.shows(/TIME .*\*MEMORY +STATE\n[^]*pack/);
    narrow.press('s');
    await narrow.shows(/\*WRITTEN +STATE\n[^]*pack .* 24M\/64M +running/);
  });

  await t.test('in the metrics', async () => {
    const { text } = await dashboard.request('/metrics');
    assert.equal(mib(Number(text.match(/^forkfence_disk_write_bytes_total (\d+)$/m)[1])), 40);
    for (const limit of ['disk_writes', 'disk_free']) assert.ok(text.includes(`limits_reached_total{limit="${limit}",action="kill"} 0\n`));
  });

  await t.test('in call.end', async () => {
    const end = await daemon.audit.event('call.end', { tool: 'build' });
    assert.deepEqual([mib(end.disk_write_bytes), mib(end.peak_disk_write_bytes), end.waited_ms], [16, 16, 0]);
  });

  scratch.write('done');
  assertUntouched(await running);

  await t.test('in the dashboard', async () => {
    const page = await dashboard.browse(t);
    const sees = (name, text) => page.getByRole('region', { name, exact: true }).filter({ hasText: text }).waitFor();
    await sees('Sessions', 'wrote 40 MiB');
    await page.getByRole('row').filter({ hasText: /pack.*wrote 24 MiB of 64 MiB/ }).click();
    await sees('Call', 'Wrote24 MiB of 64 MiB to disk');
    assert.deepEqual(page.complaints, []);
  });
});

test('a learned limit allows for a temporary file that the call deleted again', async (t) => {
  const work = (session) => session.steps('build', [write(320, session.scratch.path('big')), { run: ['rm', session.scratch.path('big')] }]);
  const watched = await Session.open(t, { flags: ['--observe'] });
  assertUntouched(await work(watched));
  await watched.close();
  assert.equal(mib((await watched.audit.event('call.end')).peak_disk_write_bytes), 320);

  const { stdout } = await forkfence(['learn', watched.audit.path]);
  assert.match(stdout, /^ +disk_writes: (576|640)MiB +# peak 3(19|20)\.\dMiB/m);
  assertUntouched(await work(await Session.open(t, { policy: watched.scratch.write('learned.yaml', stdout) })));
});

test('where the kernel cannot count, no figure is made up and no limit is learned', async (t) => {
  const daemon = new Daemon({ flags: ['--listen', '0'] });
  t.after(() => daemon.close());
  process.env.FORKFENCE_DISK = 'off';
  await daemon.start().finally(() => delete process.env.FORKFENCE_DISK);
  const session = await daemon.session();
  assertUntouched(await session.steps('build', [write(2, session.scratch.path('out'))]));

  const end = await daemon.audit.event('call.end');
  assert.deepEqual([end.disk_write_bytes, end.peak_disk_write_bytes, (await daemon.list())[0].usage.disk_write_bytes], [null, null, null]);
  assert.match((await daemon.command(['ps'])).stdout, /^ID +PROCESSES +MEMORY +STATE/);
  assert.doesNotMatch((await (await Dashboard.open(daemon)).request('/metrics')).text, /disk_write_bytes/);
  const { stdout } = await forkfence(['learn', daemon.audit.path]);
  assert.match(stdout, /"build":[^]* memory: /);
  assert.doesNotMatch(stdout, /disk_writes/);
});
