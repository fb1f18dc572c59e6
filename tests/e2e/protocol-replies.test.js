// What becomes of the server's output.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { RawSession, Scratch, assertDenied, assertStopped, notesOf, waitFor } from './lib/index.js';

// Writes what a `say` notification tells it to, and answers nothing by itself. A call of `slow` starts a process.
const PUPPET = `
  require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
    for (const { method, params } of [JSON.parse(line)].flat()) {
      if (method === 'say') process.stdout.write(params.text.replace('PAD', 'a'.repeat(params.pad)) + (params.goesOn ? '' : '\\n'), 'latin1');
      if (method === 'crash') process.stdout.write('{"torn', () => process.exit(1));
      if (params?.name === 'slow') require('child_process').spawn('sleep', ['15']).on('exit', () => console.log('gone'));
    }
  }).on('close', () => process.exit());`;
const OVERSIZED = 65 * 2 ** 20;
const call = (id, name) => ({ jsonrpc: '2.0', id, method: 'tools/call', params: { name } });
const result = (id, text = 'done') => `{"jsonrpc":"2.0","id":${id},"result":{"content":[{"type":"text","text":"${text}"}]}}`;

function puppet(t, flags = ['--limit', 'timeout=0.5']) {
  const session = RawSession.open(t, { server: [process.execPath, '-e', PUPPET], flags });
  session.say = (text, pad = 0) => session.send({ method: 'say', params: { text, pad } });
  session.stop = async (message) => {
    session.send(JSON.stringify(message));
    assert.equal(await session.nextLine(), 'gone');
  };
  return session;
}

test('logs, odd JSON and replies pass unchanged and in order', async (t) => {
  const session = puppet(t, []);
  const lines = ['starting', '', '{"a":1,"a":NaN', ` ${result('1.0')} \r`, '{"id":1,"method":"ping"}', result(99), '[]'];
  session.send(call(1, 'work'));
  session.say(lines.join('\n'));
  for (const line of lines) assert.equal(await session.nextLine(), line);
  assert.equal((await session.audit.event('call.end')).outcome, 'ok');
});

test("a server's request with the id of a call does not end the call", async (t) => {
  const session = puppet(t, []);
  session.send(call(1, 'work'));
  session.say('{"jsonrpc":"2.0","id":1,"method":"roots/list"}');
  await session.nextLine();
  session.send({ id: 1, result: { roots: [] } });
  session.send(call(1, 'work'));
  assert.match(await session.nextLine(), /in flight/);
});

test('a stop is spliced in, and the other bytes stay', async (t) => {
  const session = puppet(t);
  const head = '{"result":{"n":5000000000000001, "isError":';
  const content = ',"content":[{"type":"text","text":"\\u0041"}';
  await session.stop(call(1, 'slow'));
  session.say(`${head}false${content}]},"id":1.0}`);
  const line = await session.nextLine();
  assert.ok(line.startsWith(`${head}true${content},`) && line.endsWith(']},"id":1.0}'), line);
  assertStopped(JSON.parse(line).result, 'timeout');
});

test('a reply with odd bytes, repeated keys and great depth is still recognised', async (t) => {
  const session = puppet(t);
  const deep = `${'['.repeat(2000)}${']'.repeat(2000)}`;
  await session.stop(call(1, 'slow'));
  session.say(`{"id":2,"id":1,"result":{"deep":${deep},"content":[{"type":"text","text":"\xff"}]}}`);
  const reply = JSON.parse(await session.nextLine());
  assertStopped(reply.result, 'timeout');
  assert.equal(reply.result.content[0].text, '\ufffd');
});

test("a stopped call's JSON-RPC error becomes a result that keeps its message", async (t) => {
  const session = puppet(t);
  await session.stop(call(1, 'slow'));
  session.say('{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"child died"}}');
  const reply = await session.reply(1);
  assertStopped(reply.result, 'timeout');
  assert.deepEqual([reply.error, reply.result.content[0].text], [undefined, 'child died']);
});

test("only the stopped call is edited in a batch's reply", async (t) => {
  const session = puppet(t);
  await session.stop([call(1, 'slow'), { jsonrpc: '2.0', id: 2, method: 'ping' }]);
  session.say(`[{"id":2,"result":{ }},${result(1)}]`);
  const line = await session.nextLine();
  assert.ok(line.startsWith('[{"id":2,"result":{ }},'), line);
  assertStopped(JSON.parse(line)[1].result, 'timeout');
});

for (const [kind, pad] of [['late', 0], ['late and oversized', OVERSIZED]]) {
  test(`the gate answers a stopped call itself, and drops a reply that is ${kind}`, async (t) => {
    const session = puppet(t);
    await session.stop(call(1, 'slow'));
    assertStopped(JSON.parse(await session.nextLine()).result, 'timeout');
    session.say(`${result(1, 'PAD')}\nafter`, pad);
    assert.equal(await session.nextLine(), 'after');
  });
}

test('a stopped call is answered when the server dies in the middle of a line', async (t) => {
  const session = puppet(t);
  await session.stop(call(1, 'slow'));
  session.send({ method: 'crash' });
  assertStopped((await session.reply(1)).result, 'timeout');
});

/** Has the first MiB of a reply to call 1 reach the client, with no end. */
async function beginLongReply(t, flags = []) {
  const session = puppet(t, ['--policy', new Scratch().policy({ tools: { wipe: { action: 'deny' } } }), ...flags]);
  let received = 0;
  session.child.stdout.on('data', (text) => (received += text.length));
  session.say('{"jsonrpc":"2.0","method":"up"}');
  await session.nextLine();
  session.send(call(1, 'read'));
  session.send({ method: 'say', params: { text: result(1, 'PAD').slice(0, -5), pad: 2 ** 20, goesOn: true } });
  await waitFor('the start of the reply', () => received > 2 ** 20);
  return session;
}

test("a long reply passes as it arrives, with its outcome logged and the gate's own answers after it", async (t) => {
  const session = await beginLongReply(t);
  session.send(call(2, 'wipe'));
  await session.audit.event('call.start', { decision: 'deny' });
  session.say('"}],"isError":true}}');
  assertDenied((await session.reply(2)).result);
  assert.deepEqual(session.messages.map(({ id }) => id), [undefined, 1, 2]);
  assert.equal(session.messages[1].result.content[0].text.length, 2 ** 20);
  assert.equal((await session.audit.event('call.end')).outcome, 'error');
});

describe('a long reply that goes wrong while it passes', { concurrency: true }, () => {
  for (const [kind, rest] of [['other output in it', 'a log line'], ['other output after it', '"}]}}a log line'], ['another id', '"}]},"id":2}']]) {
    test(`with ${kind}, it is answered with an error`, async (t) => {
      const session = await beginLongReply(t);
      session.say(rest);
      assert.match((await session.reply(1)).error.message, /spoiled the reply/);
      assert.deepEqual(session.messages.map(({ id }) => id), [undefined, 1]);
      assert.equal((await session.audit.event('call.end')).outcome, 'error');
    });
  }

  test('with another reply in it, both requests are answered with an error', async (t) => {
    const session = await beginLongReply(t);
    session.send({ id: 2, method: 'ping' });
    session.say('{"jsonrpc":"2.0","id":2,"result":{}}');
    for (const id of [1, 2]) assert.match((await session.reply(id)).error.message, /spoiled the reply/);
  });

  test('if the server stalls in it, reply_timeout still gives an answer, and the rest is dropped', async (t) => {
    const session = await beginLongReply(t, ['--limit', 'reply_timeout=4']);
    session.send(call(2, 'wipe'));
    assertStopped((await session.reply(1)).result, 'time');
    assertDenied((await session.reply(2)).result);
    session.say('"}]}}');
    session.say('{"jsonrpc":"2.0","id":"last","result":{}}');
    await session.reply('last');
    assert.equal(session.lines.length, 5);
  });

  test('a cancellation ends its call', async (t) => {
    const session = await beginLongReply(t);
    session.send({ method: 'notifications/cancelled', params: { requestId: 1 } });
    assert.equal((await session.audit.event('call.end')).outcome, 'cancelled');
  });
});

test('a long result with a null error beside it is logged as ok', async (t) => {
  const session = await beginLongReply(t);
  session.say('"}]},"error":null}');
  assert.equal((await session.audit.event('call.end')).outcome, 'ok');
});

test('a long reply that a crash breaks off leaves its call unanswered', async (t) => {
  const session = await beginLongReply(t);
  session.send({ method: 'crash' });
  assert.equal((await session.exited).status, 1);
  assert.equal((await session.audit.event('call.end')).outcome, 'unanswered');
});

test('a long reply to a stopped call is held, and says so', async (t) => {
  const session = puppet(t);
  await session.stop(call(1, 'slow'));
  session.say(result(1, 'PAD'), 2 ** 20);
  const { result: stopped } = await session.reply(1);
  assertStopped(stopped, 'time');
  assert.equal(stopped.content[0].text.length, 2 ** 20);
});

test('an oversized reply passes whole, and ends its call', async (t) => {
  const session = puppet(t, []);
  session.send(call(1, 'work'));
  session.say(result(1, 'PAD'), OVERSIZED);
  assert.equal((await session.reply(1)).result.content[0].text.length, OVERSIZED);
  assert.equal((await session.audit.event('call.end')).outcome, 'ok');
});

test('a stopped call with an oversized reply is answered once, and its stop is told once', async (t) => {
  // Only the first call has a timeout, because the second's reply has to wait behind the long one.
  const session = puppet(t, ['--policy', new Scratch().policy({ tools: { slow: { resources: { timeout: 0.5 } } } })]);
  await session.stop(call(1, 'slow'));
  session.say(result(1, 'PAD'), OVERSIZED);
  await session.reply(1);
  session.send(call(2, 'work'));
  session.say(result(2));
  assert.ok(!(await session.reply(2)).result.isError);
  assert.deepEqual(session.messages.map(({ id }) => id), [1, 2]);
  assert.deepEqual(session.messages.flatMap((reply) => notesOf(reply.result)).map((note) => /timeout/.test(note)), [true]);
});

test('a cancellation ends the processes of the call whose id has that value', async (t) => {
  const session = puppet(t, []);
  session.send(call(7, 'slow'));
  session.say('started');
  await session.nextLine();
  session.send('{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7.0}}');
  await waitFor('the end of the process', () => session.lines.includes('gone'));
  assert.equal((await session.audit.event('call.end')).outcome, 'cancelled');
});

test('a silent daemon refuses calls, lets a held reply through, and recovers', async (t) => {
  const session = puppet(t, []);
  session.send(call(1, 'work'));
  session.say('started');
  await session.nextLine();
  const [daemon] = session.gate.descendants();
  try {
    daemon.kill('SIGSTOP');
    session.say(result(1));
    session.send(call(2, 'work'));
    assert.match(notesOf((await session.reply(2)).result).join(), /daemon does not answer/);
    assert.deepEqual(await session.reply(1), JSON.parse(result(1)));
  } finally {
    daemon.kill('SIGCONT');
  }
  let id = 2;
  await waitFor('an allowed call', async () => {
    session.send(call(++id, 'work'));
    session.say(result(id));
    return !(await session.reply(id)).result.isError;
  });
});

test('only the last 1,024 calls that the gate answered itself keep their ids in use', async (t) => {
  const session = RawSession.open(t, { flags: ['--limit', 'timeout=100ms'] });
  const hang = (id) => session.send({ id, method: 'tools/call', params: { name: 'work', arguments: { steps: [{ hang: 1 }] } } });
  await session.initialize();
  for (let i = 0; i <= 1024; i++) hang(`call ${i}`);
  await waitFor('every answer', () => session.messages.length === 1026, 30_000);
  const [oldest, next] = session.messages.splice(0).slice(1).map(({ id }) => id);

  for (const id of [oldest, next]) session.send({ id, method: 'ping' });
  assert.deepEqual((await session.reply(oldest)).result, {});
  assert.match((await session.reply(next)).error.message, /in flight/);
});
