// The gate and the server must read the same message.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { RawSession, assertDenied, assertUntouched, waitFor } from './lib/index.js';

const MIB = 2 ** 20;
const policy = { tools: { forbidden: { action: 'deny' }, once: { rate_limit: '1/minute' } } };
const call = (id, params) => `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":${params}}`;
const work = (args, id = '"x"') => call(id, `{"name":"work","arguments":${args}}`);
const named = (name, id) => ({ jsonrpc: '2.0', id, method: 'tools/call', params: { name } });
const nested = (depth) => `{"a":${'['.repeat(depth)}${']'.repeat(depth)}}`;
const hidden = call(9, '{"name":"forbidden"}');

for (const [what, line, code] of [
  ['a repeated key', call('"x"', '{"name":"work","name":"forbidden"}'), -32600],
  ['a key repeated as an escape', call('"x"', '{"name":"work","n\\u0061me":"forbidden"}'), -32600],
  ['a key repeated deep in the arguments', work('{"a":[{"b":1,"b":2}]}'), -32600],
  ['a key that differs by case', call('"x"', '{"name":"work","Name":"forbidden"}'), -32600],
  ['a key that differs by Unicode folding', '{"id":"x","method":"tools/call","paramſ":{"name":"forbidden"}}', -32600],
  ['a method under a key in capitals', '{"id":"x","METHOD":"tools/call","params":{"name":"forbidden"}}', -32600],
  ['a NUL in a key of the envelope', call('"x"', '{"name\\u0000":"forbidden","name":"work"}'), -32600],
  ['a NUL in the method', '{"id":"x","method":"tools/call\\u0000","params":{"name":"forbidden"}}', -32600],
  ["a NUL in the tool's name", call('"x"', '{"name":"forbidden\\u0000"}'), -32602],
  ["a lone surrogate in the tool's name", call('"x"', '{"name":"work\\ud800"}'), -32602],
  ['a call hidden between raw CRs', work(`{"a":\r${hidden}\r}`), -32600],
  ['trailing data', `${work('{}')}${hidden}`, -32700],
  ['a raw control character', work('{"a":"\x01"}'), -32700],
  ['a leading zero', work('{"a":01}'), -32700],
  ['a bad escape', work('{"a":"\\uZZZZ"}'), -32700],
  ['NaN', work('{"a":NaN}'), -32700],
  ['a 513th level', work(nested(510)), -32700],
  ['a line over 64 MiB', () => `{"method":"ping","params":{"a":"${'a'.repeat(65 * MIB)}"},"id":"x"}`, -32600],
]) {
  test(`${what} gets an error under its id, and the session goes on`, async (t) => {
    const session = RawSession.open(t, { policy });
    session.send(typeof line === 'function' ? line() : line);
    const { error } = await session.reply('x');
    assert.equal(error.code, code);
    assert.match(error.message, /^forkfence: refused the message: ./);
    assertUntouched(await session.call('work'));
    assert.equal(session.receivedText().split('\n').length, 2);
  });
}

for (const [what, line] of [
  ['white space, escapes and CRLF', ` ${work('{ "a" :\t"\\u0041\\/" , "b":1.0E0 }')} \r`],
  ['keys in the arguments that differ by case', work('{"a":1,"A":2}')],
  ['a NUL in an argument', work('{"a\\u0000":"b\\u0000c"}')],
  ['a lone surrogate in an argument', work('{"a":"\\ud800"}')],
  ['an integer above 2^53', work('{"a":5000000000000001,"b":123456789012345678901234567890}')],
  ['512 levels', work(nested(509))],
]) {
  test(`a call with ${what} reaches the server byte for byte`, async (t) => {
    const session = RawSession.open(t, { policy });
    session.send(line);
    assertUntouched((await session.reply('x')).result);
    assert.equal(session.receivedText(), `${line}\n`);
  });
}

test('16 MiB of numbers pass, and no tree is built for them', async (t) => {
  const session = RawSession.open(t, { server: ['sh', '-c', 'head -n 1 | wc -c; exec cat'] });
  const line = work(`{"a":[${'0,'.repeat(8 * MIB)}0]}`);
  session.send(line);
  assert.equal(Number(await session.nextLine()), line.length + 1);
  const peak = /VmHWM:\s*(\d+) kB/.exec(readFileSync(`/proc/${session.gate.pid}/status`, 'utf8'))[1];
  assert.ok(peak * 1024 < 300 * MIB, `the gate held ${peak} kB`);
});

test('what is not JSON gets an error with a null id', async (t) => {
  const session = RawSession.open(t);
  session.send('hello');
  assert.equal((await session.reply(null)).error.code, -32700);
});

test("a bad reply's error does not bear the server's id", async (t) => {
  const session = RawSession.open(t);
  session.send('{"jsonrpc":"2.0","id":1,"result":{"a":1,"a":2}}');
  assert.equal(JSON.parse(await session.nextLine()).id, null);
});

test('an escaped method and name are still judged, and the id comes back as it was written', async (t) => {
  const session = RawSession.open(t, { policy });
  for (const id of ['9007199254740993', '7.0', '"\\u0038"']) {
    session.send(`{"jsonrpc":"2.0","id":${id},"method":"tools\\/c\\u0061ll","params":{"name":"forbidde\\u006e"}}`);
    const line = await session.nextLine();
    assert.ok(line.includes(`"id":${id},`), line);
    assertDenied(JSON.parse(line).result);
  }
});

test('an id in flight is refused by its exact value, and is free after the reply', async (t) => {
  const session = RawSession.open(t);
  const waiting = JSON.stringify({ steps: [{ until: session.scratch.path('go') }] });
  for (const id of ['7.0', '"\\u0038"', '9007199254740993']) session.send(work(waiting, id));
  for (const id of ['7', '"8"', '9007199254740993']) {
    session.send(work('{}', id));
    assert.match(await session.nextLine(), /"error".*in flight/);
  }
  session.send({ id: 7, method: 'ping' });
  assert.match(await session.nextLine(), /"error".*in flight/);
  for (const id of ['8', '9007199254740992']) {
    session.send(work('{}', id));
    assert.match(await session.nextLine(), /"result"/);
  }
  session.scratch.write('go');
  for (let i = 0; i < 3; i++) await session.nextLine();
  for (const id of ['7', '"8"']) {
    session.send(work('{}', id));
    assert.match(await session.nextLine(), /"result"/);
  }
});

test('a call without an id is judged and counted, and never answered', async (t) => {
  const session = RawSession.open(t, { policy });
  for (const name of ['forbidden', 'once', 'once']) session.send(named(name));
  await session.request('ping');
  assert.deepEqual(session.receivedCalls(), [{ name: 'once' }]);
  assert.equal(session.lines.length, 1);
});

test('a batch that is allowed goes on unchanged', async (t) => {
  const session = RawSession.open(t, { policy });
  const line = `[ ${work('{}', 1)} ,{"jsonrpc":"2.0","id":2,"method":"ping"}]`;
  session.send(line);
  await Promise.all([session.reply(1), session.reply(2)]);
  assert.equal(session.receivedText(), `${line}\n`);
});

test('each call of a batch is judged, and the client gets one array', async (t) => {
  const session = RawSession.open(t, { policy });
  const calls = [named('once', 1), named('once', 2), named('forbidden', 3), named('forbidden'), named('work')];
  session.send(JSON.stringify([...calls, { jsonrpc: '2.0', id: 4, method: 'ping' }, [named('forbidden', 5)]]));
  const replies = new Map(JSON.parse(await session.nextLine()).map((reply) => [reply.id, reply]));
  assert.deepEqual([...replies.keys()].sort(), [1, 2, 3, 4, null]);
  assertUntouched(replies.get(1).result);
  assertDenied(replies.get(2).result);
  assertDenied(replies.get(3).result);
  assert.equal(replies.get(null).error.code, -32600);
  assert.deepEqual(session.receivedCalls(), [{ name: 'once' }, { name: 'work' }]);
});

test('a batch does not wait for a member that was cancelled', async (t) => {
  const session = RawSession.open(t, { policy });
  session.send(`[${work('{"steps":[{"hang":1}]}', 1)},${JSON.stringify(named('forbidden', 2))}]`);
  await waitFor('the call', () => session.receivedCalls().length);
  session.send({ method: 'notifications/cancelled', params: { requestId: 1 } });
  assert.deepEqual(JSON.parse(await session.nextLine()).map(({ id }) => id), [2]);
});

test('an empty batch is refused', async (t) => {
  const session = RawSession.open(t);
  session.send('[]');
  assert.equal((await session.reply(null)).error.code, -32600);
});
