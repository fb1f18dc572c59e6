// From starting the command to its first reply. The server is a shell, whose own start hides nothing.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { join } from 'node:path';
import { ROOT, RawSession, Scratch } from '../e2e/lib/index.js';
import { interleave, median, timed } from './lib/sample.js';

const PONG = '{"jsonrpc":"2.0","id":1,"result":{}}';
const SERVER = ['sh', '-c', `read -r ping; echo '${PONG}'; read -r end`];

async function firstReply(options) {
  const scratch = new Scratch();
  let session;
  const ms = await timed(() => {
    session = RawSession.open(null, { server: SERVER, scratch, ...options });
    session.send({ id: 1, method: 'ping' });
    return Promise.race([once(session.child.stdout, 'data'), once(session.child, 'close')]);
  });
  await session.close();
  assert.deepEqual(session.lines, [PONG], session.stderr);
  return ms;
}

export default async function () {
  const policy = join(ROOT, 'policies/shell.json');
  const { direct, fenced } = await interleave(
    { direct: () => firstReply({ direct: true }), fenced: () => firstReply({ policy }) },
    { rounds: 25, warmUp: 2 },
  );
  const baseline = ['direct', median(direct)];
  return [{ what: 'time to the first reply', value: median(fenced), unit: 'ms', baseline, target: { added: 80 } }];
}
