import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Dashboard, openWatched } from './lib/dashboard.js';
import { HttpFence, ROOT, Redis, Scratch, assertDenied, assertStopped, assertUntouched, waitFor } from './lib/index.js';

const TOKEN = 'a-token-for-prometheus';
const RULES = join(ROOT, 'deploy/prometheus/alerts.yaml');
const GRAFANA = readFileSync(join(ROOT, 'deploy/grafana/grafana-dashboard.json'), 'utf8');
const tokenFlags = () => ['--metrics-token', new Scratch().write('token', `${TOKEN}\n`)];

/** scripts/setup unpacks it there. */
const promtool = (args, input) =>
  execFileSync('promtool', args, { input, encoding: 'utf8', env: { PATH: `${join(ROOT, 'build/tools')}:${process.env.PATH}` } });

/** As Prometheus would: with the token alone, and by whatever name. */
function scraper({ stderr }) {
  return Object.assign(new Dashboard(), { url: stderr.match(/metrics are at (\S+);/)[1], token: TOKEN });
}

async function scrape(dashboard) {
  const { status, text } = await dashboard.request('/metrics', { headers: { Host: 'node7.test:9470' } });
  assert.equal(status, 200, text);
  const samples = [...text.matchAll(/^forkfence_(\S+) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]);
  return { text, values: Object.fromEntries(samples) };
}

test('the metrics count what happened, and promtool passes them and the rules', async (t) => {
  const daemon = await openWatched(t, { flags: tokenFlags() });
  const dashboard = scraper(daemon);
  const session = await daemon.session({
    policy: { default: 'deny', resources: { call: { processes: 8 } }, tools: { work: {}, late: {}, risky: { action: 'require_approval' } } },
  });

  assertStopped(await session.work('fork 50'), 'processes');
  for (const tool of ['a"b\\c\nd', 'x'.repeat(65), ...Array.from({ length: 300 }, (_, i) => `invented${i}`)])
    assertDenied(await session.call(tool));
  assertUntouched(await session.call('late'));
  session.call('risky').catch(() => {});
  const { text, values } = await waitFor('everything to be counted', async () => {
    const scraped = await scrape(dashboard);
    const { approvals_waiting, 'calls_ended_total{outcome="stopped"}': stopped } = scraped.values;
    return approvals_waiting && stopped && scraped;
  });

  const expected = {
    'calls_total{tool="work",decision="allow"}': 1,
    'calls_total{tool="late",decision="allow"}': 1,
    'calls_total{tool="risky",decision="hold"}': 1,
    'calls_total{tool="invented31",decision="deny"}': 1,
    'calls_total{tool="invented32",decision="deny"}': undefined,
    'calls_total{tool="(other)",decision="deny"}': 2 + 300 - 32,
    'limits_reached_total{limit="processes",action="kill"}': 1,
    'calls_ended_total{outcome="ok"}': 1,
    'user_calls_total{user="root",uid="0"}': 2 + 2 + 300,
    'user_denials_total{user="root",uid="0"}': 2 + 300,
    'user_stops_total{user="root",uid="0"}': 1,
    'user_processes{user="root",uid="0"}': 1,
    gate_latency_seconds_count: 2,
    sessions: 1,
    processes: 1,
    calls_in_flight: 0,
    lost_events_total: 0,
  };
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, values[name]])), expected);
  assert.equal(values['processes_ended_total{evidence="match"}'] + values['processes_ended_total{evidence="alone"}'], 8);
  assert.ok(values.memory_bytes > 2 ** 20 && values.gate_latency_seconds_sum > 0);
  assert.equal((await dashboard.request('/api/overview')).status, 401);

  promtool(['check', 'metrics'], text);
  assert.match(promtool(['check', 'rules', '--lint-fatal', RULES]), /SUCCESS: \d+ rules found/);
  const queries = JSON.parse(GRAFANA).panels.flatMap(({ targets }) => targets);
  const rules = queries.map(({ expr }, i) => ({ record: `panel:${i}`, expr: expr.replace('$__rate_interval', '5m') }));
  const ruleFile = new Scratch().write('rules.json', JSON.stringify({ groups: [{ name: 'grafana', rules }] }));
  assert.match(promtool(['check', 'rules', ruleFile]), /SUCCESS: 18 rules found/);
  for (const [name] of (readFileSync(RULES, 'utf8') + GRAFANA).matchAll(/forkfence_\w+/g))
    assert.match(text, new RegExp(`^${name}[ {]`, 'm'));
  const manual = readFileSync(join(ROOT, 'docs/reference/metrics.md'), 'utf8');
  for (const [, name] of text.matchAll(/^# TYPE (\w+)/gm)) assert.ok(manual.includes(`\`${name}\``), `${name} is not documented`);
});

test('256 users have a label of their own, and the rest share one', async (t) => {
  const daemon = await openWatched(t, { flags: tokenFlags() });
  const uids = Array.from({ length: 259 }, (_, i) => 61000 + i);
  const call = async (uid) => assert.equal((await daemon.command(['exec', '--tool', 'work', '--', 'true'], { uid })).status, 0);
  for (let i = 0; i < uids.length; i += 8) await Promise.all(uids.slice(i, i + 8).map(call));
  const expected = [...uids.slice(0, 256).map((uid) => [`user="${uid}",uid="${uid}"`, 1]), ['user="(other)",uid=""', 3]];
  const { values } = await waitFor('every call to be counted', async () => {
    const scraped = await scrape(scraper(daemon));
    return scraped.values['user_calls_total{user="(other)",uid=""}'] === 3 && scraped;
  });
  assert.deepEqual(
    Object.fromEntries(Object.entries(values).filter(([name]) => name.startsWith('user_calls_total'))),
    Object.fromEntries(expected.map(([labels, count]) => [`user_calls_total{${labels}}`, count])));
});

test('a sidecar has metrics, which say when its store cannot be read', async (t) => {
  const redis = await Redis.open(t);
  const proxy = await HttpFence.open(t, { flags: ['--dashboard', '0', '--counters', redis.url, ...tokenFlags()] });
  const dashboard = scraper(proxy);

  assertUntouched(await (await proxy.connect('legacy')).callTool({ name: 'work' }));
  const all = await Promise.all(Array.from({ length: 4 }, () => scrape(dashboard)));
  for (const { values } of all)
    assert.deepEqual([values['calls_total{tool="work",decision="allow"}'], values.ledger_up], [1, 1]);
  await redis.stop();
  const { text, values } = await scrape(dashboard);
  assert.deepEqual([values.ledger_up, values['sandboxes{state="live"}'], values.sessions], [0, undefined, 1]);
  promtool(['check', 'metrics'], text);
});
