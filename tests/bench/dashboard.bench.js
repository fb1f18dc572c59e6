// How long the dashboard takes to refresh with 1,000 live calls, and what it adds to a call.
import assert from 'node:assert/strict';
import { Dashboard, openWatched } from '../e2e/lib/dashboard.js';
import { Daemon, waitFor } from '../e2e/lib/index.js';
import { interleave, median, quantile, timed } from './lib/sample.js';

const LIVE = 1000;

/** In the page: from choosing other calls until the frame after they are shown. */
function refresh() {
  const show = location.hash.includes('live') ? 'all' : 'live';
  const start = performance.now();
  return new Promise((resolve) => {
    new MutationObserver((_, observer) => {
      if (!document.querySelector(`.filters [aria-current][href*="show=${show}"]`)) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    }).observe(document.body, { subtree: true, attributes: true });
    location.hash = `show=${show}`;
  });
}

async function roundTrips(t, watched) {
  const sessions = await Promise.all([watched, await Daemon.open(t)].map((daemon) => daemon.session()));
  const [on, off] = sessions.map((session) => () => timed(() => session.call('work')));
  const ms = await interleave({ on, off }, { rounds: 30, warmUp: 10, batch: 50 });
  return { what: 'round trip of a call', value: 1000 * median(ms.on), unit: 'µs', baseline: ['no --listen', 1000 * median(ms.off)] };
}

export default async function (t) {
  const daemon = await openWatched(t);
  const call = await roundTrips(t, daemon);
  const dashboard = await Dashboard.open(daemon);
  const page = await dashboard.browse(t);
  const session = await daemon.session();
  const live = async () => (await dashboard.get('overview')).counts.live;

  for (let count = 50; count <= LIVE; count += 50) {
    for (let i = 0; i < 50; i++) session.call('work', { steps: [{ hang: true }] }, { timeout: 120_000 }).catch(() => {});
    await waitFor(`${count} live calls`, async () => (await live()) === count);
  }
  // So that no row of one view is in the other.
  for (let i = 0; i < 100; i++) await session.call('work');

  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
  const cpu = async () => 1000 * (await devtools.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'TaskDuration').value;
  const cpuOfRefresh = async () => -(await cpu()) + (await page.evaluate(refresh).then(cpu));

  const ms = await interleave(
    { page: () => page.evaluate(refresh), cpu: cpuOfRefresh, answer: () => timed(() => dashboard.get('overview?show=live')) },
    { rounds: 20, warmUp: 2 },
  );
  assert.equal(await live(), LIVE);
  assert.deepEqual(page.complaints, []);
  const baseline = ["the daemon's answer", median(ms.answer)];
  return [
    { what: 'refresh with 1,000 live calls', value: median(ms.page), unit: 'ms', baseline, target: { value: 200 } },
    { what: 'the same, 90th percentile', value: quantile(ms.page, 0.9), unit: 'ms', target: { value: 200 } },
    { what: "the same, CPU time of the page's thread", value: median(ms.cpu), unit: 'ms' },
    call,
  ];
}
