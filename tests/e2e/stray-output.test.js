// Servers and clients that break the rules of stdio: each fault gets a message with its cause.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  FIXTURE_SERVER, HttpFence, INITIALIZE, RawSession, assertUntouched, forkfence, toolCall, waitFor,
} from './lib/index.js';

const RESULT = '"result":{"content":[{"type":"text","text":"a } \\" {"}]}';
const ID_FIRST = `{"jsonrpc":"2.0","id":"x",${RESULT}}`;
const ID_LAST = `{${RESULT},"jsonrpc":"2.0","id":"x"}`;
const serial = { tools: { work: { serial: true } } };
const printing = (text, last = { hang: true }) => toolCall('x', 'work', { steps: [{ print: text }, last] });
const flags = ['--no-probe'];

describe('a spoiled reply', { concurrency: 4 }, () => {
  for (const [how, text] of [
    ['text before it', `working...${ID_FIRST}`],
    ['an open bracket and quote before it', `[1/2] {"step${ID_LAST}`],
    ['an object before it', `{"level":"info"}${ID_FIRST}`],
    ['text after it', `${ID_LAST}done`],
    ['a line in its middle, after the id', ID_FIRST.replace('a }', 'a 50%\n}')],
    ['a line in its middle, before the id', ID_LAST.replace('a }', 'a 50%\n}')],
    ['text before its batch', `working...[${ID_FIRST}]`],
  ]) {
    test(`with ${how}, its call gets an error and the serial queue goes on`, async (t) => {
      const session = RawSession.open(t, { policy: serial, flags });
      session.send(printing(`${text}\n`));
      assertUntouched(await session.call('work'));
      assert.match((await session.reply('x')).error.message, /other output on its stdout spoiled the reply/);
      assert.deepEqual(session.lines.slice(0, -2), text.split('\n'));
      assert.equal((await session.audit.event('call.end')).outcome, 'error');
    });
  }

  test('it frees a place under concurrent_calls at the proxy', async (t) => {
    const proxy = await HttpFence.open(t, { flags: [...flags, '--limit', 'concurrent_calls=1'] });
    const headers = await proxy.initialize();
    assert.match((await proxy.ask({ headers, body: printing(`working...${ID_FIRST}\n`) })).reply.error.message, /spoiled/);
    assertUntouched((await proxy.ask({ headers, body: toolCall(2, 'work') })).reply.result);
  });

  for (const [what, text, last] of [
    ['its reply before it sends it', `sending ${ID_FIRST}\n`, { reply: true }],
    ["another peer's reply with the same id", 'upstream said: {"jsonrpc":"2.0","id":"x","result":"0x1f"}\n', { run: ['sleep', '3'] }],
    ['the request and takes its time', 'got {"method":"tools/call","jsonrpc":"2.0","id":"x"}\nContent-Length: 5\n', { run: ['sleep', '3'] }],
  ]) {
    test(`a server that logs ${what} is left alone`, async (t) => {
      const session = RawSession.open(t, { flags });
      await session.initialize();
      session.send(printing(text, last));
      assertUntouched((await session.reply('x')).result);
      assert.doesNotMatch(session.stderr, /spoiled|Content-Length/);
    });
  }
});

describe('Content-Length framing', { concurrency: 3 }, () => {
  const framed = (message) => `Content-Length: ${message.length}\r\n\r\n${message}`;
  const server = ['sh', '-c', 'read request; printf %s "$0"; cat >/dev/null', framed('{"jsonrpc":"2.0","id":1,"result":{}}')];

  test('a client that uses it is named, once on stderr and in each refusal', async (t) => {
    const session = RawSession.open(t, { flags });
    session.write(`${framed('{"jsonrpc":"2.0","method":"a"}')}\n`.repeat(2));
    await session.request('ping');
    await session.close();
    assert.equal(session.messages.filter(({ error }) => /the client frames .* Content-Length/.test(error?.message)).length, 2);
    assert.equal(session.stderr.match(/the client frames .* Content-Length/g).length, 1);
  });

  test('a server that uses it is named, on stderr and to the client', async (t) => {
    const session = RawSession.open(t, { flags, server });
    assert.match((await session.request('ping')).error.message, /the server frames .* Content-Length/);
    assert.match(session.stderr, /the server frames .* Content-Length/);
  });

  test('init names it', async () => {
    assert.match((await forkfence(['init', '--timeout', '3s', '--', ...server])).stderr, /the server frames .* Content-Length/);
  });
});

describe('a launcher that exits', { concurrency: 3 }, () => {
  for (const [how, server, cause] of [
    ['leaves the server its stdout', ['setsid', '--fork', ...FIXTURE_SERVER], /setsid exited with 0 while a process that it started still had its stdout/],
    ['leaves the server nothing', ['sh', '-c', 'exec >&-; sleep 19 2>&- &'], /sh exited with 0 before it sent any message/],
  ]) {
    test(`one that ${how} is named`, async (t) => {
      const session = RawSession.open(t, { server });
      await waitFor('the cause', () => cause.test(session.stderr));
      assert.match(session.stderr, /If it is a launcher, have it exec the server/);
    });
  }

  test('the proxy names it', async (t) => {
    const proxy = await HttpFence.open(t, { flags, server: ['sh', '-c', 'sleep 19 2>&- &'] });
    await proxy.ask({ body: INITIALIZE });
    await waitFor('the cause', () => /If it is a launcher/.test(proxy.stderr));
  });

  test('a server that has answered and exits is not taken for one', async (t) => {
    const session = RawSession.open(t, { flags });
    await session.initialize();
    session.send(toolCall(2, 'work', { steps: [{ exit: 0 }] }));
    await waitFor('the end of stderr', () => session.child.stderr.readableEnded);
    assert.doesNotMatch(session.stderr, /launcher/);
  });
});
