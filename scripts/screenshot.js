// Takes the README's picture of the dashboard, with real servers under a real daemon. As root, after `make test`:
//
//     node scripts/screenshot.js docs/guide/dashboard.png && pngquant --nofs --strip -f --ext .png docs/guide/dashboard.png
import { setTimeout as sleep } from 'node:timers/promises';
import { Dashboard, openWatched } from '../tests/e2e/lib/dashboard.js';
import { COMMANDS_SERVER, EVERYTHING_SERVER } from '../tests/e2e/lib/index.js';

const cleanUps = [];
const t = { after: (cleanUp) => cleanUps.unshift(cleanUp) };
const STORM = 'for i in $(seq 100); do /usr/bin/python3 -c "import time; time.sleep(15)" & sleep 0.1; done';

try {
  const daemon = await openWatched(t);
  const page = await (await Dashboard.open(daemon, { control: true })).browse(t, { viewport: { width: 1280, height: 900 } });
  const open = (name, server, policy) => daemon.session({ server, policy, flags: ['--name', name, '--grant', 'alice'] });
  const shell = await open('shell', COMMANDS_SERVER, { resources: { call: { processes: 32, memory: '256MiB' } } });
  const tools = await open('everything', EVERYTHING_SERVER, {
    tools: { 'get-env': { action: 'deny' }, 'get-sum': { rate_limit: '100/minute' }, echo: { action: 'require_approval' } },
  });
  await Promise.all([shell, tools].map(({ client }) => client.listTools()));

  await shell.run('git log --oneline | head -n 20');
  await tools.call('get-sum', { a: 2, b: 3 });
  await shell.run('/usr/bin/python3 -c "import time; held = [time.sleep(0.05) or bytearray(b\'x\') * 2**23 for _ in range(64)]"');
  await tools.call('get-env');
  await shell.run(STORM);
  await shell.run('grep -rc limit docs | sort');
  shell.run('sleep 15 | cat').catch(() => {});
  tools.call('echo', { message: 'Deploy release 2.4 to production' }).catch(() => {});
  await sleep(1000);

  await page.getByRole('row').filter({ hasText: 'Stoppedprocesses' }).click();
  await page.getByRole('button', { name: 'Approve' }).click({ trial: true });
  await page.mouse.move(0, 0);
  await page.screenshot({ path: process.argv[2] });
} finally {
  for (const cleanUp of cleanUps) await cleanUp();
}
