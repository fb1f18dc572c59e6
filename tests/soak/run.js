// usage: node tests/soak/run.js CALLS SEED
import { soak } from './soak.js';

const [calls, seed] = process.argv.slice(2).map(Number);
if (!Number.isInteger(calls) || calls < 1 || !Number.isInteger(seed)) {
  console.error('usage: make soak [CALLS=1000000] [SEED=1]');
  process.exit(2);
}
const began = performance.now();
await soak({ calls, seed, upsets: Math.max(10, Math.round(calls / 5000)), log: console.log });
console.log(`${calls} calls with seed ${seed} in ${Math.round((performance.now() - began) / 1000)} s: nothing leaked`);
