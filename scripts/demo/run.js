// The official MCP client drives mcp-server-commands through forkfence. `make demo` builds and runs this as root.
// Each runaway is bounded (1,000 processes, 1 GiB, 15 s), so a limit that fails to act harms only the demo.
import assert from 'node:assert/strict';
import { Process } from '../../tests/e2e/lib/process.js';
import { assertDenied, assertStopped, assertUntouched, notesOf, textOf } from '../../tests/e2e/lib/result.js';
import { DemoSession } from './session.js';

const MIB = 2 ** 20;
const SHOWN_LINES = 3;

const paint = (code, text) => (process.stdout.hasColors?.() ? `\x1b[${code}m${text}\x1b[0m` : text);
const say = (label, text) => console.log(`   ${paint(2, label.padEnd(12))} ${text}`);

/** Calls run_command, and prints the result: all that forkfence wrote, and the start of what the server did. */
async function agentRuns(session, command) {
  say('agent runs', command);
  const result = await session.run(command);
  const notes = notesOf(result);
  const blocks = result.content.map(({ text }) => text).filter((text) => !notes.includes(text));
  const lines = blocks.join('\n').split('\n').filter(Boolean);
  if (lines.length > SHOWN_LINES) lines.splice(SHOWN_LINES, Infinity, `(and ${lines.length - SHOWN_LINES} more lines)`);
  [...lines, ...notes.map((note) => paint(33, note))].forEach((line, i) => say(i ? '' : 'agent reads', line));
  return result;
}

async function serverGoesOn(session) {
  assertUntouched(await agentRuns(session, 'echo the server is still here'));
}

async function rateLimit(session) {
  const results = [];
  for (let n = 1; n <= 4; n++) results.push(await agentRuns(session, `echo deploy ${n}`));
  await session.close();
  const ran = session.audit.events('process.exec').filter(({ argv }) => argv.join(' ').includes('echo deploy'));
  say('measured', `the kernel saw ${ran.length} of the ${results.length} commands start`);
  results.slice(0, 3).forEach(assertUntouched);
  assertDenied(results[3], /rate limit/);
  assert.equal(ran.length, 3);
}

async function forkStorm(session) {
  assertStopped(await agentRuns(session, 'for i in $(seq 1000); do sleep 15 & done; wait'), 'processes');
  const { peak_processes: peak, duration_ms: ms } = await session.audit.event('call.end');
  say('measured', `${peak} processes at the peak, and none left ${ms} ms after the call began`);
  assert.equal(peak, 32);
  await serverGoesOn(session);
}

async function memoryHog(session) {
  assertStopped(await agentRuns(session, 'head -c 1G /dev/zero | tail | wc -c'), 'memory');
  const { peak_memory_bytes: peak, duration_ms: ms } = await session.audit.event('call.end');
  say('measured', `${(peak / MIB).toFixed(1)} MiB at the peak, of the 1,024 MiB it wanted; over in ${ms} ms`);
  assert.ok(peak <= 136 * MIB, 'the call got more than 136 MiB');
  await serverGoesOn(session);
}

async function cleanUp(session) {
  const result = await agentRuns(session, `setsid sh -c 'trap "" TERM; echo $$; exec sleep 15 >/dev/null 2>&1' &`);
  assertUntouched(result);
  const fugitive = new Process(Number(textOf(result)));
  assert.ok(fugitive.alive, 'the process did not outlive its call');
  say('measured', `process ${fugitive.pid} outlives the reply, detached and ignoring SIGTERM`);

  say('client', 'disconnects');
  const start = performance.now();
  await Promise.all([session.close(), fugitive.gone()]);
  const seconds = (performance.now() - start) / 1000;
  const { signal } = await session.audit.event('process.exit', { pid: fugitive.pid });
  say('measured', `${seconds.toFixed(1)} s later process ${fugitive.pid} is gone, ended by signal ${signal}`);
  assert.equal(signal, 9);
}

const SCENES = [
  ['A rate limit', { tools: { run_command: { rate_limit: '3/minute' } } }, rateLimit],
  ['A fork storm', { resources: { call: { processes: 32 } } }, forkStorm],
  ['A memory hog', { resources: { call: { memory: '128MiB' } } }, memoryHog],
  ['A clean-up', {}, cleanUp],
];

async function play(title, policy, scene) {
  const session = new DemoSession(policy);
  console.log(`\n${paint(1, title)}`);
  say('policy', JSON.stringify(policy));
  try {
    await session.connect();
    await scene(session).finally(() => session.close());
    return true;
  } catch (error) {
    say('FAILED', paint(31, `${error.message}\n${session.stderr}`.trim()));
    return false;
  }
}

console.log('The official MCP client calls the npm package mcp-server-commands, unchanged, through:');
console.log('   forkfence run --policy POLICY --audit LOG -- node mcp-server-commands/build/index.js');

let played = 0;
for (const [i, [title, ...rest]] of SCENES.entries()) if (await play(`${i + 1}. ${title}`, ...rest)) played++;
console.log(`\n${played} of ${SCENES.length} happened as they should, in ${(performance.now() / 1000).toFixed(1)} s.`);
process.exitCode = played === SCENES.length ? 0 : 1;
