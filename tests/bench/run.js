// Runs the named benchmarks, or all, and prints one Markdown table.
//
// A benchmark is a file NAME.bench.js whose default export measures and returns rows (see lib/report.js).
// It is given `t`, whose `after(cleanUp)` works as a test's does, so that sessions close before the next one.
// One that exports `onlyWhenNamed` is left out of a run of all.
import { readdirSync } from 'node:fs';
import { describeMachine, formatTable } from './lib/report.js';

const SUFFIX = '.bench.js';
const files = readdirSync(new URL('.', import.meta.url)).filter((file) => file.endsWith(SUFFIX));
const known = files.map((file) => file.slice(0, -SUFFIX.length)).sort();
const asked = process.argv.slice(2).flatMap((names) => names.split(','));

const unknown = asked.find((name) => !known.includes(name));
if (unknown !== undefined) {
  console.error(`bench: no benchmark "${unknown}"; choose from: ${known.join(', ')}`);
  process.exit(2);
}

async function measure(name) {
  const cleanUps = [];
  const { default: benchmark, onlyWhenNamed } = await import(`./${name}${SUFFIX}`);
  if (onlyWhenNamed && !asked.length) return [];
  console.error(`bench: ${name}`);
  try {
    return (await benchmark({ after: (cleanUp) => cleanUps.push(cleanUp) })).map((row) => ({ name, ...row }));
  } finally {
    await Promise.all(cleanUps.map((cleanUp) => cleanUp()));
  }
}

const machine = describeMachine();
const rows = [];
for (const name of asked.length ? asked : known) rows.push(...(await measure(name)));
console.log(`\n${machine}\n\n${formatTable(rows)}`);
