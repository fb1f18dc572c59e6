import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { test } from 'node:test';
import { COMMANDS_SERVER, Process, RawSession, Scratch, Session, WORKLOAD, workload } from './lib/index.js';

const pick = (event, ...keys) => keys.map((key) => event[key]);

test('the audit log is complete when the gate exits', async (t) => {
  const policy = { default: 'deny', tools: { run_command: { resources: { processes: 11 } } } };
  const session = RawSession.open(t, { policy, server: COMMANDS_SERVER, flags: ['--name', 'shell', '--grant', 'ci'] });
  const { audit, scratch } = session;
  const run = (command) => session.call('run_command', { command });
  await session.initialize();
  await run(workload('allocators 4 10', scratch, { ready: 'job' }));
  await run(workload('fork 50'));
  await run('exit 3');
  session.send({ id: 'text id', method: 'tools/call', params: { name: 'unlisted' } });
  await session.reply('text id');
  await session.close();

  const events = audit.events();
  const [allowed, stopped, failed, denied] = audit.events('call.start');
  const endOf = ({ call }) => audit.events('call.end', { call })[0];

  await t.test('only its owner can read it', () => {
    assert.equal(statSync(audit.path).mode & 0o777, 0o600);
  });

  await t.test('every line has a version, a time and the session', () => {
    assert.ok(events[0].session);
    for (const event of events) {
      assert.deepEqual(pick(event, 'v', 'session'), [1, events[0].session]);
      assert.match(event.time, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/);
      assert.ok(Math.abs(Date.now() - Date.parse(event.time)) < 120_000, event.time);
    }
  });

  await t.test('it opens and closes with the session', () => {
    const start = pick(events[0], 'event', 'name', 'grant', 'command');
    assert.deepEqual(start, ['session.start', 'shell', 'ci', COMMANDS_SERVER]);
    assert.match(events[0].mechanism, /\w/);
    assert.deepEqual(pick(events.at(-1), 'event', 'reaped'), ['session.end', 0]);
  });

  await t.test('each call has its decision and its request id as sent', () => {
    assert.deepEqual(pick(allowed, 'tool', 'decision', 'request_id'), ['run_command', 'allow', 2]);
    assert.deepEqual(pick(denied, 'tool', 'decision', 'request_id'), ['unlisted', 'deny', 'text id']);
    assert.match(denied.rule, /default/);
    assert.equal(new Set([allowed, stopped, failed, denied].map(({ call }) => call)).size, 4);
    assert.equal(typeof allowed.call, 'string');
  });

  await t.test('the end of a call has its outcome and what it used', () => {
    const end = endOf(allowed);
    assert.deepEqual(pick(end, 'outcome', 'peak_processes'), ['ok', 5]);
    assert.ok(end.peak_memory_bytes > 36 * 2 ** 20 && end.peak_memory_bytes < 48 * 2 ** 20, `${end.peak_memory_bytes}`);
    assert.ok(end.duration_ms > 0 && end.cpu_ms > 0, JSON.stringify(end));
    assert.equal(endOf(failed).outcome, 'error');
    assert.equal(endOf(stopped).outcome, 'stopped');
  });

  await t.test('a limit is logged once, with its call', () => {
    const limits = audit.events('limit').map((event) => pick(event, 'call', 'limit', 'max', 'action'));
    assert.deepEqual(limits, [[stopped.call, 'processes', 11, 'kill']]);
  });

  await t.test('a process has its parent, command line, call and status', async () => {
    const { pid } = await Process.announced(scratch, 'job');
    const exec = audit.events('process.exec', { pid }).at(-1);
    assert.deepEqual(exec.argv, [WORKLOAD, '-r', scratch.path('job'), 'allocators', '4', '10']);
    assert.ok(exec.ppid > 1 && exec.ppid !== pid);
    assert.deepEqual(pick(audit.events('process.exit', { pid })[0], 'call', 'status'), [allowed.call, 0]);
    assert.equal(audit.events('process.exit', { call: failed.call })[0].status, 3);
  });
});

test('a second session appends to the log', async (t) => {
  const scratch = new Scratch();
  let session;
  for (let round = 0; round < 2; round++) {
    session = await Session.open(t, { scratch });
    await session.call('work');
    await session.close();
  }
  const starts = session.audit.events('call.start');
  assert.equal(new Set(starts.map((event) => event.session)).size, 2);
  assert.equal(new Set(starts.map((event) => event.call)).size, 2);
});

test('argument values stay out of the log', async (t) => {
  const session = await Session.open(t);
  await session.call('work', { letter: 'dearest-reader' });
  await session.close();
  assert.equal(session.audit.events('call.start').length, 1);
  assert.doesNotMatch(readFileSync(session.audit.path, 'utf8'), /dearest-reader/);
});

test('what looks like a secret in a command line is masked', async (t) => {
  const session = await Session.shell(t, { server: [...COMMANDS_SERVER, '--api-key=hunter0'] });
  const words = [
    '--password=hunter1',
    '--token hunter2',
    'API_KEY=hunter3',
    '-H "Authorization: Bearer hunter4"',
    'https://user:hunter5@example.com/',
    `ghp_hunter6${'x'.repeat(29)}`,
  ];
  for (const word of words) await session.run(`/bin/true still-visible ${word}`);
  await session.close();

  const direct = session.audit.events('process.exec').filter(({ argv }) => argv[1] === 'still-visible');
  assert.equal(direct.length, words.length);
  assert.deepEqual(readFileSync(session.audit.path, 'utf8').match(/hunter\d/g), null);
});

test('a tool name or a command line cannot forge a line or break the encoding', async (t) => {
  const session = await Session.shell(t);
  const forged = 'x"}\n{"event":"forged"}\u001b[2J';
  await assert.rejects(session.call(forged));
  await session.run('/bin/true "$(printf \'a\\n\\377\\033"\')"');
  await session.close();

  assert.equal(session.audit.events('call.start')[0].tool, forged);
  assert.deepEqual(session.audit.events('forged'), []);
  assert.ok(session.audit.events('process.exec').some(({ argv }) => argv[0] === '/bin/true'));
  assert.doesNotThrow(() => new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(session.audit.path)));
});
