// A part that is away, full or restarted loses nothing, and what it does lose is said.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import {
  Cloud, Daemon, FORKFENCE, Fence, RawSession, Redis, Scratch, assertDenied, assertUntouched, runToEnd, toolCall, waitFor,
} from './lib/index.js';

const CREATE = 'cloud_sandbox_create';
const ENDS = { on_session_end: 'destroy' };
const EXITS_0 = { status: 0, signal: null };
const EXITS_1 = { status: 1, signal: null };
const vms = (more) => ({
  // The gate's status is the server's, which a busy machine must not turn into SIGTERM.
  resources: { session: { shutdown_grace: '1m' } },
  sandboxes: { vm: { create: { tool: CREATE, id: 'result.id' }, destroy: { tool: 'cloud_sandbox_delete', id: 'args.sandbox_id' }, ...more } },
});
/** Closes the session's input, and gives the gate's status however long its end takes. */
function finish(session) {
  session.child.stdin.end();
  return session.exited;
}
const said = (who, words) => waitFor(`${words} on stderr`, () => words.test(who.stderr), 20_000);

test('a call of a new tool waits for a daemon with a dashboard that is away', async (t) => {
  const daemon = await Daemon.open(t, { flags: ['--listen', '127.0.0.1:0'] });
  const session = await daemon.rawSession({ policy: { tools: { secret: { action: 'deny' } } } });
  assertUntouched(await session.call('work'));
  await daemon.stop('SIGKILL');
  await said(session, /the daemon has gone/);
  assertDenied(await session.call('secret'), /secret/);
  await daemon.start();
  await daemon.audit.event('call.start', { tool: 'secret', decision: 'deny' });
  assertUntouched(await session.call('other'));
});

/** Each starts a session whose ledger can `fail` and `recover`, and gives the way to run a `command` beside it. */
const STORES = {
  'the state disk is full'(t, options) {
    const disk = new Scratch().directory;
    const state = ['--state', `${disk}/state`];
    const fence = new Fence({ ...options, flags: ['--no-probe', ...state] });
    const server = ['unshare', '--mount', 'sh', '-c', 'mount -t tmpfs -o size=2M tmpfs "$0" && exec "$@"', disk, ...fence.argv];
    const session = RawSession.open(t, { direct: true, server, scratch: fence.scratch });
    const filler = `/proc/${session.gate.pid}/root${disk}/filler`;
    return {
      session,
      fail: () => assert.throws(() => writeFileSync(filler, Buffer.alloc(2 << 20)), /ENOSPC/),
      recover: () => rmSync(filler),
      command: (...args) => runToEnd(['nsenter', '--mount', '--wd=.', '--target', `${session.gate.pid}`, FORKFENCE, ...args, ...state]),
    };
  },
  async 'Redis is down'(t, options) {
    const redis = await Redis.open(t);
    const state = ['--state', new Scratch().path('state')];
    return {
      session: RawSession.open(t, { ...options, flags: ['--no-probe', '--counters', redis.url, ...state] }),
      fail: () => redis.stop(),
      recover: () => redis.start(),
      command: (...args) => runToEnd([FORKFENCE, ...args, ...state]),
    };
  },
};

for (const [outage, openStore] of Object.entries(STORES)) {
  /** A session with `count` sandboxes in the ledger. */
  async function setUp(t, rules, count = 2) {
    const cloud = await Cloud.open(t);
    const store = await openStore(t, { policy: vms(rules), server: cloud.server });
    await store.session.initialize();
    for (let i = 1; i <= count; i++) {
      assertUntouched(await store.session.call(CREATE));
      await store.session.audit.event('sandbox.create', { id: `vm-${i}` });
    }
    return { cloud, ...store };
  }

  test(`while ${outage}, a sandbox is recorded and destroyed at its ttl, and its slot is free afterwards`, async (t) => {
    const { cloud, session, fail, recover } = await setUp(t, { ttl: '200ms', max_live: 1 }, 0);
    cloud.held.POST = true;
    const call = session.call(CREATE);
    await cloud.asked('POST');
    await fail();
    cloud.held.POST = false;
    assertUntouched(await call);
    await session.audit.event('sandbox.destroy', { id: 'vm-1', reason: 'ttl' });
    assert.deepEqual([cloud.live.size, cloud.requests.DELETE], [0, 1]);
    assert.ok((await session.call(CREATE)).isError);
    await recover();
    assertUntouched(await session.call(CREATE));
  });

  test(`while ${outage}, an operator's kill destroys one sandbox, and the ledger learns of it afterwards`, async (t) => {
    const { cloud, session, fail, recover, command } = await setUp(t, {});
    await fail();
    const { status, stderr } = await command('kill', 'vm-1');
    assert.equal(status, 0, stderr);
    assert.match(stderr, /the ledger cannot be written now/);
    await session.audit.event('sandbox.destroy', { id: 'vm-1', reason: 'kill' });
    assert.notEqual((await command('sandboxes', 'forget', 'vm-2')).status, 0);
    await recover();
    await said(session, /is being written again|answers again/);
    const { sandboxes } = JSON.parse((await command('sandboxes', '--json')).stdout);
    assert.deepEqual(sandboxes.map(({ id, unstored }) => [id, unstored]), [['vm-2', undefined]]);
    assert.deepEqual(await finish(session), EXITS_0);
    assert.deepEqual([[...cloud.live], cloud.requests.DELETE], [['vm-2'], 1]);
    assert.doesNotMatch(session.stderr, /the sandbox vm/);
  });

  test(`while ${outage}, a session whose sandbox no ledger will list names it, and exits with 1`, async (t) => {
    const { cloud, session, fail } = await setUp(t, { ttl: '1h' }, 0);
    cloud.held.POST = true;
    const call = session.call(CREATE);
    await cloud.asked('POST');
    await fail();
    cloud.held.POST = false;
    assertUntouched(await call);
    assert.deepEqual(await finish(session), EXITS_1);
    await said(session, /the sandbox vm-1 of .* could not be written to the ledger; destroy it yourself/);
  });

  for (const [ending, end] of [['closes', async (session) => assert.deepEqual(await finish(session), EXITS_0)], ['loses its gate', ({ gate }) => gate.kill()]]) {
    test(`while ${outage}, a session that ${ending} has its sandboxes destroyed, and says that this is not stored`, async (t) => {
      const { cloud, session, fail } = await setUp(t, ENDS);
      await fail();
      await end(session);
      for (const id of ['vm-1', 'vm-2']) await said(session, new RegExp(`${id} of .* is destroyed, but that could not be written`));
      assert.deepEqual([cloud.live.size, cloud.requests.DELETE], [0, 2]);
    });
  }
}

test('a session that starts on a full state disk destroys what an earlier one left overdue', async (t) => {
  const cloud = await Cloud.open(t);
  const stored = new Scratch().path('state');
  const options = (state) => ({ policy: vms(ENDS), server: cloud.server, flags: ['--no-probe', '--state', state] });
  const first = RawSession.open(t, options(stored));
  await first.initialize();
  assertUntouched(await first.call(CREATE));
  cloud.failures.DELETE = 1000;
  assert.deepEqual(await finish(first), EXITS_1);
  await said(first, /the sandbox vm-1 is not destroyed, and is overdue/);
  cloud.failures.DELETE = 0;

  const disk = new Scratch().directory;
  const fence = new Fence(options(`${disk}/state`));
  const script = `mount -t tmpfs -o size=2M tmpfs ${disk} && cp -a ${stored} ${disk} && ! cp /dev/zero ${disk} && exec "$@"`;
  const server = ['unshare', '--mount', 'sh', '-c', script, 'sh', ...fence.argv];
  const second = RawSession.open(t, { direct: true, server, scratch: fence.scratch });
  await second.initialize();
  await second.audit.event('sandbox.destroy', { id: 'vm-1' });
  assert.deepEqual([await finish(second), cloud.live.size], [EXITS_0, 0]);
  await said(second, /vm-1 of .* is destroyed, but that could not be written/);
});

async function onHost(t, rules, flags) {
  const cloud = await Cloud.open(t);
  const daemon = await Daemon.open(t, { flags });
  const session = await daemon.rawSession({ policy: vms(rules), server: cloud.server });
  assertUntouched(await session.call(CREATE));
  await daemon.audit.event('sandbox.create');
  return { cloud, daemon, session };
}

test("the host's daemon destroys while Redis is silent, and stores that when no session is left", async (t) => {
  const redis = await Redis.open(t);
  const { cloud, daemon, session } = await onHost(t, ENDS, ['--counters', redis.url]);
  redis.process.kill('SIGSTOP');
  assert.deepEqual([await finish(session), cloud.live.size], [EXITS_0, 0]);
  await daemon.idle();
  redis.process.kill();
  await redis.process.gone();
  await redis.start();
  await waitFor('the destroy to be stored', () => !redis.ask('get', 'forkfence:1:ledger')[0].includes('vm-1'), 20_000);
  await said(daemon, /answers again/);
});

test('a daemon that has never read the ledger says so to a session that ends', async (t) => {
  const redis = await Redis.open(t);
  const { daemon, session } = await onHost(t, ENDS, ['--counters', redis.url]);
  await redis.stop();
  await daemon.restart('SIGKILL');
  await said(daemon, /the ledger has not been read/);
  assert.deepEqual(await finish(session), EXITS_1);
  await said(session, /the ledger cannot be read, so sandboxes .* may not be destroyed/);
});

test('a session that ends while the daemon is away says that its sandboxes are not destroyed', async (t) => {
  const { daemon, session } = await onHost(t, ENDS);
  await daemon.stop('SIGKILL');
  assert.deepEqual(await finish(session), EXITS_1);
  await said(session, /the daemon does not answer, so sandboxes that are due are not destroyed/);
});

test('a session whose sandboxes may outlive it ends quietly while the daemon is away', async (t) => {
  const { daemon, session } = await onHost(t, {});
  await daemon.stop('SIGKILL');
  assert.deepEqual(await finish(session), EXITS_0);
  assert.doesNotMatch(session.stderr, /not destroyed/);
});

test('a session whose server dies while the daemon is away says that its sandboxes are not destroyed', async (t) => {
  const { daemon, session } = await onHost(t, ENDS);
  await daemon.stop('SIGKILL');
  session.gate.descendants().forEach((process) => process.kill());
  await said(session, /sandboxes that are due are not destroyed/);
});

test('a session whose server has died names the sandbox that it leaves overdue', async (t) => {
  const { session } = await onHost(t, ENDS);
  session.gate.descendants().forEach((process) => process.kill());
  await said(session, /the sandbox vm-1 is not destroyed, and is overdue/);
});

/** Answers each request with the id of a sandbox, and records each line that it has parsed. It stalls in a long line. */
const PARSING_SERVER = `
  const fs = require('fs');
  const [path, habit] = process.argv.slice(1);
  process.stdin.on('data', (data) => {
    if (!data.includes('xxxx')) return;
    fs.writeFileSync(path + '.stalled', '');
    for (let i = 0; i < 2000 && !fs.existsSync(path + '.go'); i++) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  });
  require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
    let message;
    try { message = JSON.parse(line); } catch { return habit === 'strict' && process.exit(1); }
    fs.appendFileSync(path, line + '\\n');
    const result = { content: [], structuredContent: { id: 'vm-1' } };
    if ('id' in message) console.log(JSON.stringify({ jsonrpc: '2.0', id: message.id, result }));
  });`;

async function openParsing(t, habit) {
  const scratch = new Scratch();
  const server = [process.execPath, '-e', PARSING_SERVER, scratch.path('received'), habit];
  const session = RawSession.open(t, { policy: vms(ENDS), server, scratch, flags: ['--no-probe'] });
  await session.initialize();
  await session.call(CREATE);
  await session.audit.event('sandbox.create');
  return session;
}

test("the daemon's destroys reach a server that dies of any line that is not JSON", async (t) => {
  const session = await openParsing(t, 'strict');
  session.gate.kill();
  await session.audit.event('sandbox.destroy', { id: 'vm-1' });
});

test("the daemon's destroys reach a server whose gate was killed in the middle of a line", async (t) => {
  const session = await openParsing(t, 'lenient');
  session.send(toolCall('long', 'work', { text: 'x'.repeat(1 << 20) }));
  await session.scratch.until('received.stalled');
  session.gate.kill();
  await session.exited;
  session.scratch.write('received.go');
  await session.audit.event('sandbox.destroy', { id: 'vm-1' });
  assert.deepEqual(session.receivedCalls().map(({ name }) => name), [CREATE, 'cloud_sandbox_delete']);
});

test('a call that Redis counted a year ahead locks its limit for one more window', async (t) => {
  const redis = await Redis.open(t);
  const policy = { tools: { work: { limits: [{ counter: 'n', window: 'hour', max: 1, scope: 'global' }] } } };
  const session = RawSession.open(t, { policy, flags: ['--no-probe', '--counters', redis.url] });
  await session.initialize();
  assertUntouched(await session.call('work'));
  const [key] = redis.ask('keys', 'forkfence:1:counter:*');
  const entry = Buffer.alloc(16);
  entry.writeBigInt64LE(BigInt(Date.now() + 365 * 86_400_000));
  entry.writeDoubleLE(1, 8);
  execFileSync('redis-cli', ['-h', '127.0.0.1', '-p', `${redis.port}`, '-x', 'set', key], { input: entry });
  assertDenied(await session.call('work'), /rate limit/);
  const life = Number(redis.ask('ttl', key));
  assert.ok(life > 3000 && life <= 3600, `${life}`);
});
