// The stated bounds on size, at their edges and far past them, with little memory and CPU time to spend.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { truncateSync } from 'node:fs';
import { connect } from 'node:net';
import { test } from 'node:test';
import {
  Daemon, FORKFENCE, Fence, HttpFence, RawSession, SOAK_SERVER, Scratch, modernRequest, runToEnd, toolCall, waitFor,
} from './lib/index.js';

const MIB = 2 ** 20;
const LONGEST = 64 * MIB;
const caps = (mib) => [`--data=${mib * MIB}`, '--cpu=30'];
const capped = (mib, argv) => ['prlimit', ...caps(mib), ...argv];
const cap = async (mib, { pid }) => assert.equal((await runToEnd(['prlimit', '--pid', `${pid}`, ...caps(mib)])).status, 0);

function gate(t, mib, server = [SOAK_SERVER]) {
  const { argv } = new Fence({ flags: ['--no-probe'], audit: false, server });
  return RawSession.open(t, { direct: true, server: capped(mib, argv) });
}

/** Sends a line, and gives the next message. */
async function answerTo(session, line) {
  const count = session.lines.length;
  session.send(line);
  await waitFor('an answer', () => session.lines.length > count || !session.gate.alive, 120_000);
  assert.ok(session.gate.alive, session.stderr);
  return JSON.parse(session.lines[count]);
}

const call = (id, name, args = '{}') => `{"id":${id},"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`;
/** A call of exactly so many bytes. */
const sized = (size, args) => call(1, 'work', args.padEnd(size - call(1, 'work', '').length));
const filled = (unit) => unit.repeat(Math.floor((LONGEST - 100) / unit.length));

function manyKeys() {
  const digits = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_';
  const bytes = Buffer.from(filled('"....":0,'));
  for (let key = 0; key * 9 < bytes.length; key++)
    for (let place = 0; place < 4; place++) bytes[key * 9 + 1 + place] = digits.charCodeAt((key >> (6 * place)) & 63);
  return `{${bytes}"":0}`;
}

test('a message of 64 MiB passes whatever its shape, and one byte more is refused', async (t) => {
  const session = gate(t, 384);
  for (const args of [`{"a":"${filled('x')}"}`, `{"a":[${filled('{},')}0]}`, manyKeys()])
    assert.deepEqual((await answerTo(session, sized(LONGEST, args))).result, { content: [] });
  assert.match((await answerTo(session, sized(LONGEST + 1, '{}'))).error.message, /longer than 64 MiB/);
  assert.match((await answerTo(session, filled('['))).error.message, /512/);
  assert.match((await answerTo(session, `[${filled('{},')}{}]`)).error.message, /1,?024/);
});

test('a line from either side may be longer than all the memory that the gate has', async (t) => {
  const mib = 240;
  const server = ['sh', '-c', `head -c ${mib * MIB} /dev/zero; echo; exec "$0"`, SOAK_SERVER];
  const { argv } = new Fence({ flags: ['--no-probe'], audit: false, server });
  const script = '"$@" | stdbuf -oL tr -d "\\0"';
  const session = RawSession.open(t, { direct: true, server: ['sh', '-c', script, 'sh', ...capped(mib, argv)] });
  await waitFor("the end of the server's line", () => session.lines.length || /memory/.test(session.stderr), 120_000);
  assert.doesNotMatch(session.stderr, /memory/);
  assert.match((await answerTo(session, 'x'.repeat(mib * MIB))).error.message, /longer than 64 MiB/);
  assert.deepEqual((await answerTo(session, call(1, 'work'))).result, { content: [] });
});

test('an id, a tool name and a batch may have 1,024 bytes or members, and no more', async (t) => {
  const session = gate(t, 32, ['sed', '-u', 's/.*/{"id":0,"method":"ping"}/']);
  const batch = (count) => JSON.stringify(Array(count).fill({ method: 'notifications/progress' }));
  for (const line of [(size) => call('1'.repeat(size), 'work'), (size) => call(size, 'x'.repeat(size)), batch]) {
    assert.deepEqual(await answerTo(session, line(1024)), { id: 0, method: 'ping' });
    assert.match((await answerTo(session, line(1025))).error.message, /1,?024/);
  }
});

test('65,536 requests may be in flight, and 4,096 of them calls', async (t) => {
  const session = gate(t, 64, ['sh', '-c', 'exec 3>&1; cat >/dev/null']);
  const many = (from, to, line) => Array.from({ length: to - from }, (_, i) => line(from + i)).join('\n');
  const full = await answerTo(session, many(0, 4097, (id) => call(id, 'work')));
  assert.equal(full.id, 4096);
  assert.match(full.result.content[0].text, /4096 calls are in flight/);
  const { id, error } = await answerTo(session, many(4096, 65_537, (n) => `{"id":${n},"method":"ping"}`));
  assert.deepEqual([id, error.code], [65_536, -32600]);
});

test('a line of over 1 MiB ends its own connection to the daemon, and no other', async (t) => {
  const daemon = await Daemon.open(t);
  await cap(64, daemon.process);
  const say = async (size) => {
    const socket = connect(daemon.socket).on('error', () => {});
    socket.write(`${'{"op":"list"}'.padEnd(size - 1)}\n`);
    const answer = await new Promise((resolve) => socket.on('data', resolve).on('close', () => resolve('')));
    socket.destroy();
    return `${answer}`;
  };
  assert.equal(await say(MIB + 1), '');
  assert.match(await say(MIB), /"done"/);
});

test('a body of 16 MiB passes the proxy, and one byte more is refused', async (t) => {
  const proxy = await HttpFence.open(t, { flags: ['--no-probe'], server: [SOAK_SERVER] });
  await cap(96, proxy.gate);
  const { headers, body } = modernRequest(toolCall(1, 'work'));
  const text = JSON.stringify({ jsonrpc: '2.0', ...body });
  assert.deepEqual((await proxy.ask({ headers, body: text.padEnd(16 * MIB) })).reply.result?.content, []);
  const request = proxy.start({ headers: { ...headers, 'Content-Length': 16 * MIB + 1 } });
  assert.equal((await once(request, 'response'))[0].statusCode, 413);
});

test('a file that is too large, or unfolds to that, is refused without being held in memory', async () => {
  const scratch = new Scratch();
  const huge = (name, size) => (truncateSync(scratch.write(name), size), scratch.path(name));
  const aliases = Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}, *a${i}]`);
  for (const [mib, args, expected] of [
    [32, ['check', huge('huge.json', 2 ** 32)], /at most 4 MiB/],
    [32, ['check', '/dev/zero'], /at most 4 MiB/],
    [256, ['check', scratch.write('dense.json', `{"helpers":[${'0,'.repeat(2 * MIB - 10)}0]}`)], /must be a string/],
    [256, ['check', scratch.write('dense.yaml', `helpers: [${'0,'.repeat(2 * MIB - 10)}0]`)], /must be a string/],
    [32, ['check', scratch.write('deep.yaml', '['.repeat(4 * MIB))], /deep/],
    [64, ['check', scratch.write('aliases.yaml', ['a0: &a0 x', ...aliases].join('\n'))], /aliases make the policy too large/],
    [160, ['wrap', huge('config.json', 2 ** 32)], /64 MiB/],
    [32, ['events', huge('audit.jsonl', LONGEST)], /skipped a line/],
  ]) {
    const { signal, stderr } = await runToEnd(capped(mib, [FORKFENCE, ...args]));
    assert.equal(signal, null);
    assert.match(stderr, expected, `${args.join(' ')}: ${stderr}`);
  }
});
