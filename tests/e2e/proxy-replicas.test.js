import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HttpFence, Redis, Scratch, assertDenied } from './lib/index.js';

test('two proxies on one Redis admit exactly 10 of 100 racing calls', async (t) => {
  const redis = await Redis.open(t, ['--requirepass', 'a secret']);
  const policy = { tools: { work: { limits: [{ counter: 'n', window: 'hour', max: 10, scope: 'global' }] } } };
  const scratch = new Scratch();
  const flags = ['--counters', redis.url, '--counters-password', scratch.write('password', '\ufeffa secret\r\n')];
  const proxies = await Promise.all([0, 1].map(() => HttpFence.open(t, { policy, flags })));
  const clients = await Promise.all([...proxies, ...proxies].map((proxy) => proxy.connect('legacy')));
  const results = await Promise.all(Array.from({ length: 100 }, (_, i) => clients[i % 4].callTool({ name: 'work' })));
  const denied = results.filter(({ isError }) => isError);
  assert.equal(denied.length, 90);
  denied.forEach((result) => assertDenied(result, /rate limit/));
  assert.equal(proxies.flatMap((proxy) => proxy.receivedCalls()).length, 10);
});
