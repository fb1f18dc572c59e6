import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  COMMANDS_SERVER, Process, RawSession, Scratch, Session, assertStopped, assertUntouched, callLimits, reported,
  shellQuote, workload,
} from './lib/index.js';

const LAUNCHERS = {
  npx: ['npx', '--offline', '--no', 'mcp-server-commands'],
  'sh -c': ['sh', '-c', `${shellQuote(COMMANDS_SERVER)}; exit`],
  'a shell pipeline': ['sh', '-c', `cat | ${shellQuote(COMMANDS_SERVER)} | cat`],
};

for (const [name, server] of Object.entries(LAUNCHERS)) {
  const options = (limits) => {
    const scratch = new Scratch();
    return { ...callLimits(limits), server, scratch, env: { npm_config_cache: scratch.path('npm') } };
  };

  describe(`a server started through ${name}`, () => {
    test('runs exactly 10 of 50 children with on_limit refuse', async (t) => {
      const session = await Session.open(t, options({ processes: 11, on_limit: 'refuse' }));
      assert.equal(reported(await session.run(workload('fork 50')), 'ran'), 10);
    });

    test('has one call stopped while another goes on, and leaves nothing behind', async (t) => {
      const session = await Session.open(t, options({ processes: 11 }));
      const { scratch } = session;
      const innocent = session.run(workload('fork 10', scratch, { ready: 'innocent', until: 'done' }));
      await Process.announced(scratch, 'innocent');
      assertStopped(await session.run(workload('fork 50', scratch, { until: 'never' })), 'processes');
      scratch.write('done');
      assertUntouched(await innocent);

      const all = session.gate.descendants();
      await session.close();
      await Promise.all(all.map((member) => member.gone()));
    });

    test('is not charged to a call that comes with no handshake, and that call is fenced', async (t) => {
      const session = RawSession.open(t, options({ processes: 11, on_return: 'kill' }));
      assertStopped(await session.call('run_command', { command: workload('fork 50') }), 'processes');
      const result = await session.call('run_command', { command: workload('fork 10') });
      assertUntouched(result);
      assert.equal(reported(result, 'ran'), 10);
    });
  });
}

test('a call with no handshake waits for a launcher that is still busy behind a filter', async (t) => {
  const scratch = new Scratch();
  const [read, server] = [scratch.path('read'), shellQuote(COMMANDS_SERVER)];
  const busy = `until [ -s ${read} ]; do :; done; i=0; while [ $((i += 1)) -lt 20000 ]; do :; done`;
  const launcher = ['sh', '-c', `tee ${read} | { ${busy}; ${server}; exit; }`];
  const session = RawSession.open(t, { ...callLimits({ processes: 11, on_return: 'kill' }), server: launcher, scratch });
  for (let round = 0; round < 2; round++)
    assert.equal(reported(await session.call('run_command', { command: workload('fork 10') }), 'ran'), 10);
});
