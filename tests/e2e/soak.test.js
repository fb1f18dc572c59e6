import assert from 'node:assert/strict';
import { test } from 'node:test';
import { COMMANDS } from '../soak/agent.js';
import { KINDS } from '../soak/calls.js';
import { soak } from '../soak/soak.js';

test('30,000 calls among limits, kills, cancellations and restarts harm no innocent call, and leak nothing', async () => {
  const tally = await soak({ calls: 30_000, upsets: 10, seed: 1 });
  const upsets = ['daemon killed', 'daemon stopped', 'gate killed', 'session closed'];
  const checked = ['kills explained', 'refusals explained', 'waited for room'];
  for (const what of [...Object.keys({ ...KINDS, ...COMMANDS }), ...upsets, ...checked]) assert.ok(tally[what] > 0, what);
});
