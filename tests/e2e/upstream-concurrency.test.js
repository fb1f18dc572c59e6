// Whose calls `concurrent_calls` counts where MCP sessions share a server.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Daemon, HttpFence, Scratch, assertUntouched, bearer, mockUpstream, toolCall, waitFor } from './lib/index.js';

const [ADA, BOB] = ['a'.repeat(32), 'b'.repeat(32)];
const ONE = { concurrent_calls: 1 };
const PER_TOOL = { tools: { work: { resources: ONE } } };
const PER_SESSION = { resources: { session: ONE } };

/** Each has the options of a proxy, and the calls that go at once out of one from each of three sessions. */
const CASES = {
  "a tool's, in --policy, counts every session": [{ policy: PER_TOOL }, ['bob']],
  "a tool's, in --policy, leaves out a grant that has its own policy": [{ policy: PER_TOOL, own: {} }, ['bob', 'ada 1', 'ada 2']],
  'resources.session of --policy counts every grant': [{ policy: PER_SESSION, own: {} }, ['bob']],
  '--limit counts every grant': [{ flags: ['--limit', 'concurrent_calls=1'], own: {} }, ['bob']],
  "the ceiling's counts every grant": [{ ceiling: PER_TOOL, own: {} }, ['bob']],
  "a tool's, in a grant's policy, counts that grant's sessions alone": [{ own: PER_TOOL }, ['bob', 'ada 1']],
  "resources.session of a grant's policy counts that grant's sessions alone": [{ own: PER_SESSION }, ['bob', 'ada 1']],
};

describe('concurrent_calls at an upstream', { concurrency: 2 }, () => {
  for (const [name, [{ own, ceiling, policy, flags = [] }, expected]] of Object.entries(CASES)) {
    test(name, async (t) => {
      const arrived = [];
      let release;
      const released = new Promise((resolve) => (release = resolve));
      const url = await mockUpstream(t, async (request, response, { id, method, params }) => {
        if (id === undefined) return response.writeHead(202).end();
        if (method === 'tools/call') await (arrived.push(params.arguments.caller), released);
        response.writeHead(200, { 'Content-Type': 'application/json', 'Mcp-Session-Id': 'one' });
        response.end(JSON.stringify({ jsonrpc: '2.0', id, result: { content: [] } }));
      });
      const scratch = new Scratch();
      const tokens = scratch.write('tokens', `${ADA} ada ${own ? scratch.policy(own) : ''}\n${BOB} bob\n`);
      const daemon = ceiling && await Daemon.open(t, { policy: ceiling });
      const proxy = await HttpFence.open(t, { server: [], policy, daemon, flags: ['--upstream', url, '--tokens', tokens, ...flags] });

      const answers = [];
      for (const [caller, token] of [['bob', BOB], ['ada 1', ADA], ['ada 2', ADA]]) {
        const body = toolCall(1, 'work', { caller }, { _meta: { progressToken: 1 } });
        const { answer } = proxy.start({ headers: await proxy.initialize(bearer(token)), body });
        // A call that waits gets a progress notification at once, which begins its response.
        let waits = false;
        answers.push(answer.then((begun) => ((waits = true), begun.ended)));
        await waitFor('the call to go or to wait', () => waits || arrived.includes(caller));
      }
      assert.deepEqual(arrived, expected);
      release();
      for (const { reply } of await Promise.all(answers)) assertUntouched(reply.result);
      assert.doesNotMatch(proxy.stderr, /not those of the grant/);
      await proxy.close();
    });
  }
});
