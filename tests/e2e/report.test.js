import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { DAY, HOUR, LoggedSession, busyLog, groupsOf, parseLog, referenceReport } from './lib/history.js';
import { Cloud, Daemon, FORKFENCE, Scratch, assertDenied, assertStopped, assertUntouched, runToEnd, waitFor } from './lib/index.js';
import { EPOCH, sessionStart, wholeCall } from './lib/log.js';

const NOW = Date.now();
const report = (...args) => runToEnd([FORKFENCE, 'report', ...args]);

async function parsed(run) {
  const { status, stdout, stderr } = await run;
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

/** Checks a report against the reference, over the period that the report says it has covered. */
function assertSums(got, events, by) {
  const period = { by, since: got.since ? Date.parse(got.since) : 0, until: Date.parse(got.until) };
  const expected = referenceReport(events, period);
  assert.deepEqual(groupsOf(got), expected);
  for (const [key, total] of Object.entries(got.total)) {
    const values = Object.values(expected).map((sums) => sums[key]);
    assert.equal(total, key.startsWith('peak_') ? Math.max(...values) : values.reduce((a, b) => a + b), key);
  }
}

test('the sums of a log, from its files and from the daemon, are those of the reference', async (t) => {
  const daemon = new Daemon();
  const text = busyLog(3000, NOW - 20 * DAY, NOW - HOUR);
  const events = parseLog(text);
  const middle = text.indexOf('\n', text.length / 2) + 1;
  t.after(() => daemon.close());
  writeFileSync(`${daemon.audit.path}.1.gz`, gzipSync(text.slice(0, middle)));
  writeFileSync(daemon.audit.path, text.slice(middle));
  await daemon.start();

  for (const by of ['user', 'server', 'tool']) {
    for (const period of [[], ['--since', '7d'], ['--since', '12d', '--until', new Date(NOW - 9 * DAY).toISOString()]]) {
      const args = ['--json', '--by', by, ...period];
      const [fromFiles, fromDaemon] = [await parsed(report(...args, daemon.audit.path)), await parsed(daemon.command(['report', ...args]))];
      assertSums(fromFiles, events, by);
      assertSums(fromDaemon, events, by);
      assert.ok(Object.values(fromFiles.total).every((sum) => sum > 0));
      assert.deepEqual(Object.keys(fromDaemon).sort(), Object.keys(fromFiles).sort());
      assert.equal(fromDaemon.open_sandboxes, fromFiles.open_sandboxes);
    }
  }

  const own = await parsed(daemon.command(['report', '--json', '--by', 'tool'], { uid: 61002 }));
  assertSums(own, events.filter(({ owner }) => owner === 61002), 'tool');
  const { groups } = await parsed(daemon.command(['report', '--json']));
  assert.deepEqual(groups.map(({ name }) => name).sort(), ['61001', '61002', '61003', 'root']);
  assert.deepEqual(groups.map(({ cpu_ms }) => cpu_ms), groups.map(({ cpu_ms }) => cpu_ms).sort((a, b) => b - a));
});

test('real calls, stops, denials and a sandbox are summed as the reference sums their log', async (t) => {
  const cloud = await Cloud.open(t);
  const daemon = await Daemon.open(t);
  const session = await daemon.session({
    policy: { resources: { call: { processes: 8 } }, tools: { wipe: { action: 'deny' }, risky: { action: 'require_approval' } } },
  });
  const vm = { create: { tool: 'cloud_sandbox_create', id: 'result.id' }, destroy: { tool: 'cloud_sandbox_delete', id: 'args.sandbox_id' } };
  const provider = await daemon.session({ server: cloud.server, policy: { sandboxes: { vm } } });

  assertUntouched(await provider.call('cloud_sandbox_create'));
  assertUntouched(await session.work('fork 3'));
  assertStopped(await session.work('fork 50'), 'processes');
  assertDenied(await session.call('wipe'));
  const held = session.call('risky');
  const { call } = await daemon.audit.event('call.start', { decision: 'hold' });
  assert.equal((await daemon.command(['deny', call])).status, 0);
  assertDenied(await held);
  assertUntouched(await provider.call('cloud_sandbox_delete', { sandbox_id: 'vm-1' }));
  await Promise.all([session.close(), provider.close()]);
  await waitFor('both sessions to end', () => daemon.audit.events('session.end').length === 2);

  for (const run of [daemon.command(['report', '--json', '--by', 'tool']), report('--json', '--by', 'tool', daemon.audit.path)]) {
    const got = await parsed(run);
    assertSums(got, daemon.audit.events(), 'tool');
    assert.deepEqual([got.total.calls, got.total.stopped, got.total.denied, got.total.peak_processes], [6, 1, 2, 8]);
    assert.ok(groupsOf(got).cloud_sandbox_create.sandbox_ms > 0);
  }
});

test('the table has a row for each group, says where the record begins, and keeps names harmless', async () => {
  const session = new LoggedSession({ uid: 0 });
  const log = new Scratch().write('log', session.start(EPOCH) +
    session.call(EPOCH, 'build', { cpu_ms: 90_000, peak_processes: 12, peak_memory_bytes: 3 << 28, disk_write_bytes: 5 << 20 }) +
    session.call(EPOCH + 1000, 'a\x1b[31m\nb', { outcome: 'stopped' }) +
    session.line(EPOCH + 1005, 'sandbox.create', { call: session.lastCall, kind: 'vm', id: 'vm-1' }));
  const { status, stdout } = await report('--by', 'tool', '--since', '2026-01-01', '--until', '2026-01-31T12:00:02Z', log);
  assert.equal(status, 0);
  assert.deepEqual(stdout.split('\n'), [
    'Calls that ended from 2026-01-01T00:00:00.000Z up to 2026-01-31T12:00:02.000Z.',
    'The record begins only at 2026-01-31T09:00:00.000Z.',
    '   CALLS  DENIED STOPPED   CPU PROCESSES MEMORY WRITTEN SANDBOX  TOOL',
    '       1       0       0   90s        12   768M    5.0M      0s  build',
    '       1       0       1    0s         1   4.0K      0K      3h  a\\x1b[31m\\x0ab',
    '       2       0       1   90s        12   768M    5.0M      3h  (total)',
    'PROCESSES and MEMORY are the highest peaks of any one call.',
    "SANDBOX counts 1 with no destroy on record to the period's end.",
    '',
  ]);
});

test('a log whose ends name no tool, server or user is summed by its starts', async () => {
  const log = new Scratch().write('log', sessionStart(0, 'a', { uid: 61001 }) + wholeCall(1, 'a-1', 'build', { cpu_ms: 7 }));
  for (const [by, name] of [['user', '61001'], ['server', 'shell'], ['tool', 'build']]) {
    const { groups } = await parsed(report('--json', '--by', by, log));
    assert.deepEqual(groups.map((group) => [group.name, group.cpu_ms]), [[name, 7]]);
  }
});

test('names beyond the bound are summed in one group, and the total stays whole', async () => {
  const session = new LoggedSession();
  const calls = Array.from({ length: 10_003 }, (_, i) => session.call(EPOCH + i, `tool_${i}`));
  const { groups, total } = await parsed(report('--json', '--by', 'tool', new Scratch().write('log', session.start(EPOCH) + calls.join(''))));
  assert.deepEqual([groups.length, groups.at(-1).name, groups.at(-1).calls, total.calls], [10_001, null, 3, 10_003]);
});

test('a bad option, a missing log and a missing daemon are each named', async () => {
  const missing = new Scratch().path('missing');
  for (const [args, cause] of [
    [['--by', 'pod', missing], /--by takes user, server or tool, not "pod"/],
    [['--since', 'last week', missing], /--since takes a duration/],
    [['--since', '1d', '--until', '2d', missing], /--since is later than --until/],
    [[missing], /cannot read the audit log .*missing: No such file/],
    [['--socket', missing], /missing.*`forkfence report AUDIT` reads a log without a daemon/],
  ]) {
    const { status, stdout, stderr } = await report(...args);
    assert.deepEqual([status, stdout], [2, '']);
    assert.match(stderr, cause);
  }
});
