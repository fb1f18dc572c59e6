// Real calls, from the client's trace to their spans.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { StandIn, fence } from './lib/agent.js';
import { Collector, TRACE, followTo, parentId, traceparent } from './lib/collector.js';
import {
  Audit, Daemon, HttpFence, NOBODY, STRANGER, Scratch, Session, assertStopped, assertUntouched, forkfence, modernRequest,
  startUpstream, textOf, toolCall, waitFor, workloadArgv,
} from './lib/index.js';

const traced = (session, parent, name, args = {}) => session.client.callTool({ name, arguments: args, _meta: { traceparent: parent } });
const parents = (audit) => audit.events('call.start').map((event) => event.traceparent);

test('a stopped call is a span under its parent, with its peaks, its limit and its processes', async (t) => {
  const collector = await Collector.open(t);
  const policy = { resources: { call: { processes: 10 } }, tools: { wipe: { action: 'deny' } } };
  const session = await Session.open(t, { policy, flags: ['--name', 'shell'] });
  const result = await traced(session, traceparent(1), 'work', { steps: [{ run: workloadArgv('fork 50') }] });
  assertStopped(result, 'processes');
  const end = await session.audit.event('call.end');
  await traced(session, traceparent(2), 'wipe');
  for (const invalid of [`${traceparent(3)}0`, { nested: 1 }]) assertUntouched(await traced(session, invalid, 'plain'));
  await session.close();
  const [stopped, denied, ...plain] = await collector.export([session.audit.path]);

  assert.deepEqual([stopped.name, stopped.trace, stopped.parent], ['tools/call work', TRACE, parentId(1)]);
  assert.equal(stopped.status.code, 'STATUS_CODE_ERROR');
  assert.match(stopped.status.message, /stopped work: .*10 processes/);
  assert.ok(textOf(result).includes(stopped.status.message));
  for (const [key, value] of Object.entries({
    'error.type': 'limit', 'forkfence.limit': 'processes', 'forkfence.max': 10, 'forkfence.name': 'shell', 'mcp.session.id': end.session,
    'forkfence.peak_processes': 10, 'forkfence.peak_memory_bytes': end.peak_memory_bytes, 'jsonrpc.request.id': '1',
  })) assert.equal(stopped.attributes[key], value, key);
  const logged = session.audit.events().filter(({ event, call }) => call === end.call && !event.startsWith('call.'));
  assert.deepEqual(stopped.events.map(({ name }) => name), logged.map(({ event }) => event));
  assert.deepEqual(stopped.events.find(({ name }) => name === 'process.exec')['process.command_args'], workloadArgv('fork 50'));
  const exits = stopped.events.filter(({ name }) => name === 'process.exit');
  assert.equal(exits.length, 10);
  assert.deepEqual(exits.map((event) => [event['process.pid'], event['process.exit.code']]),
    session.audit.events('process.exit', { call: end.call }).map(({ pid, status }) => [pid, status]));
  assert.deepEqual([denied.parent, denied.attributes['error.type'], denied.attributes['forkfence.rule']], [parentId(2), 'denied', 'tools.wipe.action']);
  assert.deepEqual(plain.map(({ parent, status }) => [parent, status]), [['', undefined], ['', undefined]]);
  assert.deepEqual(session.receivedCalls()[0]._meta, { traceparent: traceparent(1) });
});

test('a held call has one span under its parent, whether it is approved or denied', async (t) => {
  const [collector, daemon] = await Promise.all([Collector.open(t), Daemon.open(t)]);
  const session = await daemon.session({ policy: { tools: { risky: { action: 'require_approval' } } } });
  for (const [index, verb] of ['approve', 'deny'].entries()) {
    const result = traced(session, traceparent(index), 'risky');
    const { id } = await waitFor('a held call', async () => JSON.parse((await daemon.command(['approvals', '--json'])).stdout).approvals[0]);
    assert.equal((await daemon.command([verb, id])).status, 0);
    await result;
  }
  await session.close();
  const spans = await collector.export(['--socket', daemon.socket]);

  assert.deepEqual(spans.map(({ parent, attributes, events }) => [parent, attributes['error.type'], events[0]['forkfence.outcome']]),
    [[parentId(0), undefined, 'approved'], [parentId(1), 'denied', 'denied']]);
  assert.equal(spans[0].start, Date.parse(daemon.audit.events('call.start')[0].time));
});

test('a user follows their own calls with no privilege, and no call waits for a collector that does not answer', async (t) => {
  const [collector, daemon] = await Promise.all([Collector.open(t), Daemon.open(t)]);
  let stalled;
  collector.answers.push((response) => (stalled = response));
  const follower = followTo(t, collector.url, ['--socket', daemon.socket], NOBODY);
  const [own, other] = await Promise.all([daemon.session({ uid: NOBODY }), daemon.session({ uid: STRANGER })]);
  const tools = Array.from({ length: 20 }, (_, i) => `own${i}`);
  await own.call(tools[0]);
  await waitFor('the first request', () => stalled);
  for (const tool of tools.slice(1)) for (const result of await Promise.all([own.call(tool), other.call('secret')])) assertUntouched(result);
  assert.deepEqual([collector.requests.length, follower.stderr], [1, '']);

  stalled.destroy();
  await collector.has(tools.length);
  await own.call('last');
  await collector.has(tools.length + 1);
  assert.deepEqual(collector.spans.map(({ attributes }) => attributes['gen_ai.tool.name']), [...tools, 'last']);
  assert.match(follower.stderr, /lost the collector .*trying again.*\n.*takes spans again/);
  const strangers = await collector.export(['--socket', daemon.socket, '--user', `${STRANGER}`]);
  assert.deepEqual(strangers.map(({ name }) => name), Array(19).fill('tools/call secret'));
});

for (const backend of ['a stdio server', 'an upstream']) {
  test(`a proxy of ${backend} takes the parent from the header, unless _meta has one`, async (t) => {
    const options = backend === 'an upstream' ? { server: [], flags: ['--upstream', (await startUpstream(t)).url('/mcp')] } : {};
    const proxy = await HttpFence.open(t, options);
    const session = await proxy.initialize({ traceparent: traceparent(9) });
    delete session.traceparent;
    const cases = [
      [traceparent(1), undefined, traceparent(1)],
      [traceparent(2), traceparent(3), traceparent(3)],
      [traceparent(4), 'invalid', traceparent(4)],
      [undefined, undefined, undefined],
      ['invalid', undefined, undefined],
      [[traceparent(5), traceparent(6)], undefined, undefined],
    ];
    for (const [index, [header, meta]] of cases.entries()) {
      const headers = { ...session, ...(header && { traceparent: header }) };
      assert.equal((await proxy.ask({ headers, body: toolCall(index + 1, 'echo', {}, { _meta: { traceparent: meta } }) })).status, 200);
    }
    await proxy.ask(modernRequest(toolCall(1, 'echo'), { traceparent: traceparent(7) }));
    await proxy.close();
    assert.deepEqual(parents(proxy.audit), [...cases.map(([, , expected]) => expected), traceparent(7)]);
  });
}

test('exec takes the parent from TRACEPARENT, and passes the variable on', async () => {
  const audit = new Audit(new Scratch().path('audit.jsonl'));
  for (const TRACEPARENT of [traceparent(1), 'invalid']) {
    const { stdout } = await forkfence(['exec', '--tool', 'shell', '--audit', audit.path, '--', 'printenv', 'TRACEPARENT'], { env: { ...process.env, TRACEPARENT } });
    assert.equal(stdout, `${TRACEPARENT}\n`);
  }
  assert.deepEqual(parents(audit), [traceparent(1), undefined]);
});

test('each command of an agent has the TRACEPARENT of its own environment', async () => {
  const agent = fence();
  await agent.run(`TRACEPARENT=${traceparent(1)} /bin/true; /bin/true; TRACEPARENT=secret /bin/true; export TRACEPARENT=${traceparent(2)}; /bin/true`);
  assert.deepEqual(parents(agent.audit), [traceparent(1), undefined, undefined, traceparent(2)]);
  assert.deepEqual(agent.audit.events('call.trace'), []);
});

test('a command that a hook has announced gets its parent when it starts', async (t) => {
  const collector = await Collector.open(t);
  const agent = await StandIn.start(t, { env: { TRACEPARENT: traceparent(1) } });
  await agent.call('workload fork 50');
  await agent.close();
  const [span, ...others] = await collector.export([agent.audit.path]);

  assert.deepEqual(agent.audit.events('call.trace').map((event) => event.traceparent), [traceparent(1)]);
  assert.deepEqual([span.name, span.trace, span.parent, span.attributes['error.type'], others], ['tools/call workload', TRACE, parentId(1), 'limit', []]);
});
