import assert from 'node:assert/strict';
import { test } from 'node:test';
import { KINDS } from '../soak/calls.js';
import { soak } from '../soak/soak.js';

test('30,000 calls among limits, kills, cancellations and restarts harm no innocent call, and leak nothing', async () => {
  const tally = await soak({ calls: 30_000, upsets: 10, seed: 1 });
  const upsets = ['daemon killed', 'daemon stopped', 'gate killed', 'session closed'];
  for (const what of [...Object.keys(KINDS), ...upsets, 'kills explained', 'refusals explained']) assert.ok(tally[what] > 0, what);
});
