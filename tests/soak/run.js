// usage: node tests/soak/run.js CALLS SEED [MINUTES]
import { soak } from './soak.js';

const [calls, seed, minutes = Infinity] = process.argv.slice(2).map(Number);
if (!Number.isInteger(calls) || calls < 1 || !Number.isInteger(seed) || !(minutes > 0)) {
  console.error('usage: make soak [CALLS=1000000] [SEED=1] [MINUTES=N]');
  process.exit(2);
}
const began = performance.now();
const upsets = Math.max(10, Math.round(Math.min(calls / 5000, minutes * 6)));
const made = await soak({ calls, seed, minutes, upsets, log: console.log });
console.log(`${made.calls} calls with seed ${seed} in ${Math.round((performance.now() - began) / 1000)} s: nothing leaked`);
