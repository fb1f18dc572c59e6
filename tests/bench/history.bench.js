// Searching and summing a history of a million calls, and starting a daemon that has yet to index them.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { appendFileSync, statSync } from 'node:fs';
import { Dashboard } from '../e2e/lib/dashboard.js';
import { DAY, LoggedSession } from '../e2e/lib/history.js';
import { seededBelow } from '../e2e/lib/random.js';
import { Daemon } from '../e2e/lib/index.js';
import { median, timed } from './lib/sample.js';
import { measureCommand, peakResident } from './lib/usage.js';

const SESSIONS = 4000;
const CALLS = 250; // of each session
const NOW = Date.now();

function writeLog(path) {
  const draw = seededBelow(1);
  for (let index = 0; index < SESSIONS; index++) {
    const session = new LoggedSession({ uid: 61000 + draw(40), name: `server_${draw(5)}` });
    const from = NOW - 30 * DAY + index * 600_000;
    let text = session.start(from);
    for (let time = from; time < from + CALLS * 1000; time += 1000) {
      const tool = `tool_${draw(20)}`;
      text += session.decide(time, tool);
      const process = { pid: 4000, ppid: 3999, call: session.lastCall, evidence: 'match', candidates: [] };
      text += session.line(time, 'process.exec', { ...process, argv: ['cc', '-O2', '-c', `source/file${draw(999)}.c`] }) +
        session.line(time, 'process.exit', { ...process, status: 0 }) +
        session.end(time + 5, tool, { outcome: draw(100) ? 'ok' : 'stopped', cpu_ms: draw(1000) });
    }
    appendFileSync(path, text + session.line(from + CALLS * 1000, 'session.end', {}));
  }
}

async function timeStart(t, withLog) {
  const daemon = new Daemon({ flags: ['--listen', '0'] });
  t.after(() => daemon.close());
  if (withLog) writeLog(daemon.audit.path);
  return { daemon, ms: await timed(() => daemon.start()) };
}

async function measureReport(what, args) {
  const { stdout, seconds, mib } = await measureCommand(['report', '--json', ...args]);
  assert.equal(JSON.parse(stdout).total.calls, SESSIONS * CALLS);
  return [
    { what: `report ${what}`, value: seconds, unit: 's', target: { value: 5 } },
    { what: 'the same, peak RSS', value: mib, unit: 'MiB', target: { value: 64 } },
  ];
}

async function slowestSearch(dashboard) {
  const [{ id }] = (await dashboard.get(`history?until=${NOW - 15 * DAY}`)).calls;
  const searches = ['', 'state=ok', 'state=stopped', 'user=61007', 'server=server_1&tool=tool_3', 'tool=tool_3&state=stopped',
    `since=${NOW - 7 * DAY}`, `until=${NOW - 20 * DAY}`, `id=${id}`, `session=${id.split('-')[0]}`];
  let slowest = 0;
  for (const search of searches) {
    const samples = [];
    for (let i = 0; i < 5; i++)
      samples.push(await timed(async () => assert.equal((await dashboard.get(`history?${search}`)).calls.length, 50)));
    slowest = Math.max(slowest, median(samples));
  }
  return slowest;
}

export default async function (t) {
  const empty = await timeStart(t, false);
  const { daemon, ms } = await timeStart(t, true);
  const building = await measureCommand(['report', '--socket', daemon.socket]);
  const rows = [
    { what: "the daemon's start, with a million calls to index", value: ms, unit: 'ms', baseline: ['with no log', empty.ms] },
    { what: 'building the history', value: building.seconds, unit: 's' },
    { what: 'its size for a call', value: statSync(daemon.scratch.path('state/history.db')).size / (SESSIONS * CALLS), unit: 'bytes' },
    { what: 'the slowest kind of search', value: await slowestSearch(await Dashboard.open(daemon)), unit: 'ms', target: { value: 200 } },
    ...(await measureReport('through the daemon', ['--socket', daemon.socket])),
    { what: "the daemon's peak RSS", value: peakResident(daemon.process), unit: 'MiB', baseline: ['with no log', peakResident(empty.daemon.process)] },
    ...(await measureReport('from the log', [daemon.audit.path])),
  ];
  execFileSync('gzip', ['-3', daemon.audit.path]);
  return [...rows, ...(await measureReport('from the compressed log', [`${daemon.audit.path}.gz`]))];
}
