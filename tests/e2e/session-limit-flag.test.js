// --session-limit, and the keys that belong to only one scope or only some commands.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HttpFence, RawSession, Scratch, assertUntouched, forkfence, vacantPort } from './lib/index.js';

test('--session-limit ends a server that leaks, over what the policy allows', async (t) => {
  const policy = { resources: { session: { memory: '4GiB' } } };
  const session = RawSession.open(t, { policy, flags: ['--limit', 'memory=32Mi', '--session-limit', 'memory=256Mi'] });
  assertUntouched(await session.call('work', { steps: [{ allocate: 64 }] }));
  session.send({ id: 'leak', method: 'tools/call', params: { name: 'work', arguments: { steps: [{ allocate: 400 }] } } });
  const { limit, max, level } = await session.audit.event('limit');
  assert.deepEqual([limit, max, level], ['memory', 256 * 2 ** 20, 'session']);
  await session.gate.gone();
});

test('--session-limit concurrent_calls queues the calls of different tools', async (t) => {
  const session = RawSession.open(t, { flags: ['--no-probe', '--session-limit', 'concurrent_calls=1'] });
  const calls = [session.call('a', { steps: [{ until: session.scratch.path('go') }] }), session.call('b')];
  await session.request('ping');
  assert.deepEqual(session.receivedCalls().map(({ name }) => name), ['a']);
  session.scratch.write('go');
  (await Promise.all(calls)).forEach(assertUntouched);
});

test('a key in the wrong scope is refused, with where it belongs', async () => {
  const check = (policy) => ['check', new Scratch().policy(policy)];
  for (const [args, cause] of [
    [['run', '--limit', 'idle_timeout=1', '--', 'true'], /"idle_timeout" means nothing for a call.*--session-limit/],
    [['run', '--session-limit', 'reply_timeout=1', '--', 'true'], /"reply_timeout" means nothing for a session.*--limit/],
    [['wrap', '--session-limit', 'on_return=kill', 'config'], /"on_return" means nothing for a session/],
    [['wrap', '--limit', 'memory=1k', '--limit', 'memory=2k', 'config'], /"memory" is given twice/],
    [['wrap', '--undo', '--observe', 'config'], /--undo cannot go with/],
    [check({ resources: { call: { shutdown_grace: 1 } } }), /json:5: "shutdown_grace" means nothing for a call/],
    [check({ tools: { a: { resources: { idle_timeout: 1 } } } }), /"idle_timeout" means nothing for a call/],
    [check({ resources: { session: { reply_timeout: 1 } } }), /"reply_timeout" means nothing for a session/],
    [check({ resources: { host: { idle_timeout: 1 } } }), /cannot be set for the host/],
  ]) {
    const { status, stderr } = await forkfence(args);
    assert.equal(status, 2, args.join(' '));
    assert.match(stderr, cause);
  }
});

test('check shows each of the times in its own scope', async () => {
  const { stdout } = await forkfence(['check', new Scratch().policy({ resources: { session: { idle_timeout: '8h' } } })]);
  const [session, call] = stdout.split('each call').map((part) => part.match(/(reply|idle|shutdown)_.*/g).join().replace(/ +/g, ' '));
  assert.equal(session, 'idle_timeout 8h,shutdown_grace 2s (default)');
  assert.equal(call, 'reply_timeout unlimited (default)');
});

test('wrap passes --session-limit and --observe to the gate, and --undo takes them away', async () => {
  const scratch = new Scratch();
  const original = '{"mcpServers": {"a": {"command": "cat", "args": []}}}';
  const path = scratch.write('config.json', original);
  await forkfence(['wrap', '--write', '--session-limit', 'memory=1Gi', '--observe', '--session-limit', 'idle_timeout=8h', path]);
  assert.deepEqual(JSON.parse(scratch.read('config.json')).mcpServers.a.args, [
    'run', '--name', 'a', '--session-limit', 'memory=1Gi,idle_timeout=8h', '--observe', '--', 'cat',
  ]);
  await forkfence(['wrap', '--write', '--undo', path]);
  assert.equal(scratch.read('config.json'), original);
});

test('a command that cannot enforce idle_timeout or shutdown_grace names them at the start', async (t) => {
  const flags = () => ['--audit', new Scratch().path('audit.jsonl'), '--session-limit', 'idle_timeout=1h,shutdown_grace=1h'];
  const upstream = ['--upstream', `http://127.0.0.1:${await vacantPort()}/mcp`];
  for (const [args, names] of [
    [['exec', ...flags(), '--tool', 'a', '--', 'true'], 'shutdown_grace'],
    [['agent', ...flags(), '--', 'true'], 'idle_timeout, shutdown_grace'],
    [['run', ...flags(), ...upstream], 'shutdown_grace'],
  ]) assert.deepEqual((await forkfence(args)).stderr.match(/(?<=not enforced: ).*/g), [names], args[0]);

  const proxy = await HttpFence.open(t, { server: [], audit: false, flags: [...flags(), ...upstream] });
  assert.match(proxy.stderr, /not enforced: idle_timeout, shutdown_grace\n/);
});
