import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../e2e/lib/index.js';
import { assertStopped, assertUntouched } from '../guest/lib/index.js';
import { FORK_BOMB, MEMORY_HOG, connect, tokenIn } from './lib/client.js';
import { SLOW } from './lib/cluster.js';
import { printed } from './lib/manual.js';

const FILE = 'deploy/compose/compose.yaml';

/** `isOld` is for a Docker before 23, for which the manual changes the file. */
export function testCompose(guest, { isOld }) {
  test('stops a fork bomb and a memory hog', async (t) => {
    await guest().output(
      `set -e; systemctl start docker
      for image in forkfence-image server; do docker load --input /usr/local/bin/$image.tar; done
      mkdir -p /root/deploy/compose /usr/local/lib/docker/cli-plugins
      ln -s /opt/kubernetes/bin/docker-compose /usr/local/lib/docker/cli-plugins`,
      SLOW,
    );
    await guest().write(`/root/${FILE}`, readFileSync(join(ROOT, FILE)));
    const [start, suitOldDocker] = printed('Compose');
    await guest().output(`set -e; cd /root; ${isOld ? suitOldDocker : ''}\n${start}`, SLOW);
    await guest().until('sleep 1; busybox wget -qO- http://127.0.0.1:8080/readyz', SLOW);

    const run = await connect(t, guest(), '127.0.0.1', 8080, tokenIn(await guest().output('cat /root/deploy/compose/tokens')));
    assertStopped(await run(FORK_BOMB), 'processes');
    assertStopped(await run(MEMORY_HOG), 'memory');
    assertUntouched(await run('echo alive'));
    // Its idle daemon would cost the other tests.
    await guest().run('docker kill mcp-server-1; docker kill mcp-forkfence-1; systemctl stop docker.socket docker', SLOW);
  });
}
