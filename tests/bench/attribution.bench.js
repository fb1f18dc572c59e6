// How often a process is charged to the call that started it. Prints the table of docs/reference/performance.md, and returns
// the worst row for each target.
import { SPAWN_SERVERS, leastRight, measureAccuracy, measureLatestWins, openSpawner } from '../e2e/lib/accuracy.js';

const CALLS = { 1: 8, 4: 32, 16: 128, 64: 128 };
const TOOLS = { prompt: 'at once', io: 'after I/O', timer: 'after a timer', late: 'after the reply' };

async function measure(t, server) {
  const direct = await openSpawner(t, server, { direct: true });
  const rows = [];
  for (const tool of Object.keys(TOOLS)) {
    const sessions = await Promise.all([true, false].map(async (telling) => [telling, await openSpawner(t, server)]));
    for (const [inFlight, calls] of Object.entries(CALLS)) {
      const plan = { tool, inFlight: Number(inFlight), calls };
      const latest = await measureLatestWins(direct, plan);
      for (const [telling, session] of sessions) {
        rows.push({ server, ...plan, telling, latest, ...(await measureAccuracy(session, { ...plan, telling })) });
      }
    }
    await Promise.all(sessions.map(([, session]) => session.close()));
  }
  return rows;
}

function printTable(rows) {
  const percent = (value) => Number(value.toFixed(1));
  const cell = ({ right, shared, wrong, killed }) =>
    [right, shared, wrong].map(percent).join(' / ') + (killed ? `, ${killed} stopped` : '');
  console.log('\n| server | spawns | in flight | an argument shows | none shows | latest call wins |');
  console.log('|---|---|---|---|---|---|');
  for (let i = 0; i < rows.length; i += 2) {
    const { server, tool, inFlight, latest } = rows[i];
    console.log(`| ${[server, TOOLS[tool], inFlight, cell(rows[i]), cell(rows[i + 1]), percent(latest)].join(' | ')} |`);
  }
}

export default async function (t) {
  const rows = [];
  for (const server of Object.keys(SPAWN_SERVERS)) rows.push(...(await measure(t, server)));
  printTable(rows);

  const bound = rows.filter((row) => leastRight(row) !== undefined);
  const notRight = (what, least) => {
    const alike = bound.filter((row) => leastRight(row) === least);
    const worst = (key) => Math.max(...alike.map((row) => 100 - row[key]));
    return {
      what: `not right, ${what}`,
      value: worst('right'),
      unit: '%',
      baseline: least < 100 ? ['latest call wins', worst('latest')] : undefined,
      target: { value: 100 - least },
    };
  };
  return [
    notRight('one call at a time', 100),
    notRight('16 in flight, an argument shows', 99),
    notRight('16 in flight, prompt spawn', 95),
    { what: 'wrong, worst row', value: Math.max(...bound.map(({ wrong }) => wrong)), unit: '%', target: { value: 0.99 } },
    { what: 'stopped', value: bound.reduce((sum, { killed }) => sum + killed, 0), unit: 'calls', target: { value: 0 } },
  ];
}
