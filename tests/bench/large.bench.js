// One reply of 16 MiB, which the gate holds whole before it passes any of it on.
import assert from 'node:assert/strict';
import { shellQuote } from '../e2e/lib/index.js';
import { CHEAP_SERVER, CheapSession } from './lib/cheap.js';
import { interleave, median } from './lib/sample.js';
import { peakResident, resident } from './lib/usage.js';

const MIB = 16;

export default async function (t) {
  const relayed = await CheapSession.open(t, { server: ['sh', '-c', `cat | ${shellQuote(CHEAP_SERVER)} | cat`], direct: true });
  const fenced = await CheapSession.open(t, { policy: { tools: { large: { rate_limit: '1000/hour' } } } });
  const fetch = (session) => async () => (await session.time('large', MIB)) / 1000;
  const samples = await interleave({ relayed: fetch(relayed), fenced: fetch(fenced) }, { rounds: 40, warmUp: 4 });
  assert.ok(fenced.bytes.equals(relayed.bytes) && Math.round(fenced.bytes.length / 2 ** 20) === MIB);
  await fenced.timeChecked('echo');

  return [
    {
      what: `a reply of ${MIB} MiB`,
      value: median(samples.fenced),
      unit: 'ms',
      baseline: ['cat relay', median(samples.relayed)],
      target: { ratio: 1.5 },
    },
    { what: 'gate, peak RSS', value: peakResident(fenced.gate), unit: 'MiB', baseline: ['the reply', MIB], target: { ratio: 3 } },
    { what: 'gate, RSS afterwards', value: resident(fenced.gate), unit: 'MiB' },
  ];
}
