// `hide`, as a client sees it in `tools/list`.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Daemon, EVERYTHING_SERVER, RawSession, Session, assertDenied, listServer } from './lib/index.js';

const namesOf = ({ tools }) => tools.map(({ name }) => name);
const policy = { hide: ['get_thing_0', 'run_thing_2', 'delete_thing_3', 'create_thing_5'] };
const SHOWN = ['create_thing_1', 'get_thing_4', 'run_thing_6'];
const open = (t, server, options) =>
  RawSession.open(t, { policy, server: listServer({ count: 7, ...server }), ...options });

test('a real server loses only its hidden tools', async (t) => {
  const server = EVERYTHING_SERVER;
  const [direct, gated] = await Promise.all([
    Session.open(t, { server, direct: true }),
    Session.open(t, { server, policy: { hide: ['echo', 'get-env'] } }),
  ]);
  const { tools } = await direct.client.listTools();
  const shown = tools.filter(({ name }) => name !== 'echo' && name !== 'get-env');
  assert.equal(shown.length, tools.length - 2);
  assert.deepEqual((await gated.client.listTools()).tools, shown);
  assertDenied(await gated.call('get-env'));
});

for (const modern of [false, true]) {
  test(`every page of a ${modern ? 'modern' : 'legacy'} list is filtered`, async (t) => {
    const session = open(t, { page: 2, modern });
    const _meta = { 'io.modelcontextprotocol/protocolVersion': '2026-07-28' };
    const pages = [];
    do pages.push((await session.request('tools/list', { cursor: pages.at(-1)?.nextCursor, _meta })).result);
    while (pages.at(-1).nextCursor !== undefined);
    assert.deepEqual(pages.map(namesOf), [[SHOWN[0]], [], [SHOWN[1]], [SHOWN[2]]]);
    for (const page of pages) assert.equal(page.cacheScope, modern ? 'private' : undefined);
  });
}

test('a list is filtered in a batch, whole or taken apart, and after its cancellation', async (t) => {
  const session = open(t);
  const list = (id) => ({ jsonrpc: '2.0', id, method: 'tools/list' });
  session.send(JSON.stringify([list('a'), list('b')]));
  session.send(JSON.stringify([list('c'), { id: 'x', method: 'tools/call', params: { name: 'get_thing_0' } }]));
  session.send(JSON.stringify([list('d'), { method: 'notifications/cancelled', params: { requestId: 'd' } }]));
  for (const id of 'abcd') assert.deepEqual(namesOf((await session.reply(id)).result), SHOWN);
});

test('a list that is too long to hold is withheld', async (t) => {
  const session = open(t, { pad: 10 << 20 });
  assert.match((await session.request('tools/list')).error.message, /longer than 64 MiB/);
  assert.ok((await session.initialize()).result);
  assert.equal(session.lines.length, 2);
});

test('under --observe only the ceiling hides', async (t) => {
  const daemon = await Daemon.open(t, { policy: { hide: ['create_thing_1'] } });
  const listed = async (flags) => {
    const session = open(t, { count: 3 }, { daemon, flags });
    const { result } = await session.request('tools/list');
    await session.close();
    return namesOf(result);
  };
  assert.deepEqual(await listed(['--observe']), ['get_thing_0', 'run_thing_2']);
  assert.deepEqual(await listed([]), []);
});
