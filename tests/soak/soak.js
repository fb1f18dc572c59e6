// Many calls under every kind of upset, and then a search for what has leaked. The seed fixes the choices,
// but not how they interleave.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  Daemon, FORKFENCE, NOBODY, SOAK_SERVER, STRANGER, assertBecomes, assertProbeEmpty, census, notesOf, textOf, waitFor
} from '../e2e/lib/index.js';
import { seeded } from '../e2e/lib/random.js';
import { AGENT_NAME, COMMANDS, startAgent } from './agent.js';
import { CROWDED_POLICY, KINDS, POLICY, WAITING_POLICY, pickTool } from './calls.js';
import { Client } from './client.js';
import { assertNoSanitizerReport, openFiles, processesMarked } from './leaks.js';
import { Record, assertNothingSilent } from './silence.js';

const SESSIONS = 4;
const LANES = 16; // calls in flight in each session
const CROWD = 4; // calls at once in each of two more sessions, which they do not all fit
const STALL = 90_000;
const GROWTH = 2048; // KiB
// A restart would hide what the daemon leaks, so the last 40% of the calls have none.
const RESTARTS_UNTIL = 0.6;
const WARM_AT = 0.7;
const SANITIZED = readFileSync(FORKFENCE).includes('__asan_init');

class Soak {
  tally = {};
  failures = [];
  #sent = 0;
  #began = performance.now();
  #over = false;
  #clients = [];
  #records = new Map();
  #mark = randomUUID();
  #restarts = 0; // odd during one
  #daemonUp;

  constructor({ calls, upsets, seed, minutes = Infinity, log = () => {} }) {
    Object.assign(this, { calls, upsets, minutes, log, random: seeded(seed), chance: seeded(~seed), daemon: new Daemon() });
  }

  /** From 0 to 1, by the calls or by the clock, whichever is ahead. */
  get #progress() {
    return this.#over ? 1 : Math.max(this.#sent / this.calls, (performance.now() - this.#began) / 60_000 / this.minutes);
  }

  #count(what) {
    this.tally[what] = (this.tally[what] ?? 0) + 1;
  }

  async #call(client, tool) {
    const { command, check, checkWithDaemon, ends, lostForks } = KINDS[tool];
    const restarts = this.#restarts;
    const number = ++this.#sent;
    const args = command ? { command: `${command} # ${number}.` } : {};
    const { id, reply } = client.request('tools/call', { name: tool, arguments: args });
    if (tool === 'cancelled') setTimeout(() => client.cancel(id), number % 30);
    const call = { tool, ended: ends };
    // The gate numbers calls from 1, and the first request was `initialize`.
    if (command) client.record.calls.set(id - 1, call);
    const answer = await reply;
    if (!answer) return this.#count(client.killed ? 'lost with a killed gate' : tool);
    try {
      const notes = notesOf(answer.result);
      Object.assign(call, { answeredAt: Date.now(), told: notes.length > 0 });
      client.record.hear(notes);
      // A daemon that is away for over 5 s has calls refused, and lets a killed one's reply pass with no word of why.
      const outage = restarts % 2 || restarts !== this.#restarts || client.refused;
      const text = outage ? textOf(answer.result) : '';
      const untold = KINDS[tool].guilty && /signal=9$/.test(text);
      // The next daemon cannot match an earlier call, so its job may stay shared, under looser limits, until its own alarm.
      if (KINDS[tool].guilty && /signal=14$/.test(text)) return this.#count('unmatched after a restart');
      client.refused = /the daemon does not answer/.test(text);
      if (client.refused) {
        this.#count('refused during a restart');
        return await this.#daemonUp;
      }
      call.lostForks = lostForks?.(answer.result);
      if (!untold) check(answer.result);
      if (!outage) checkWithDaemon?.(answer.result);
      if (notes.some((note) => / waited /.test(note))) this.#count('waited for room');
      this.#count(untold ? 'killed during a restart' : tool);
    } catch (error) {
      this.failures.push(`call ${number} of ${tool}: ${error.message.split('\n')[0]}: ${JSON.stringify(answer)}`);
      if (this.failures.length <= 20) this.log(`${this.failures.at(-1)}\nits gate last said: ${client.stderr.slice(-300)}`);
    }
  }

  async #connect(place, policy) {
    const name = `soak-${this.#records.size}`;
    const client = new Client({
      daemon: this.daemon,
      uid: place % 2 ? NOBODY : STRANGER,
      policy,
      flags: ['--name', name],
      server: [SOAK_SERVER],
      env: { FORKFENCE_SOAK: this.#mark },
    });
    this.#clients[place] = client;
    client.record = new Record();
    this.#records.set(name, client.record);
    await client.request('initialize', {}).reply;
    return client;
  }

  /** Spreads two rounds for each upset over the run. */
  async #inRounds(action) {
    const count = 2 * this.upsets;
    for (let round = 0; round < count && !this.#over; round++) {
      await this.#reach(round / count);
      await action();
    }
  }

  async #openCrowded(place, policy, tool) {
    const client = await this.#connect(place, policy);
    client.drained = this.#inRounds(() => Promise.all(Array.from({ length: CROWD }, () => this.#call(client, tool))));
  }

  /** A hook that meets a restart may be refused, or may leave its notes to a later one. */
  async #command(agent, name) {
    const [command, check] = COMMANDS[name];
    await this.#daemonUp;
    const restarts = this.#restarts;
    const result = await agent.call(command);
    if (restarts % 2 || restarts !== this.#restarts) {
      await this.#daemonUp;
      await agent.call('true');
      return this.#count('agent met a restart');
    }
    check(result);
    this.#count(name);
  }

  async #runAgent(agent) {
    await this.#inRounds(async () => {
      for (const name in COMMANDS) await this.#command(agent, name);
    });
    await agent.close();
    assertNoSanitizerReport(agent.stderr);
  }

  async #open(place) {
    const client = await this.#connect(place, POLICY);
    const lane = async () => {
      while (this.#progress < 1 && !client.killed && !client.leaving) await this.#call(client, pickTool(this.random()));
    };
    client.drained = Promise.all(Array.from({ length: LANES }, lane));
  }

  async #close(client) {
    client.leaving = true;
    await client.drained;
    client.record.leftAt = Math.min(client.record.leftAt, Date.now());
    client.child.stdin.end();
    const { status } = await client.exited;
    await client.closed;
    assertNoSanitizerReport(client.stderr);
    assert.deepEqual(client.strays, []);
    if (!client.killed) assert.equal(status, 0, client.stderr);
  }

  async #stopDaemon(signal) {
    const { status } = await this.daemon.stop(signal);
    assertNoSanitizerReport(this.daemon.stderr);
    assert.equal(status, signal === 'SIGTERM' ? 0 : null, this.daemon.stderr);
  }

  async #restart(signal) {
    this.#restarts++;
    this.#daemonUp = this.#stopDaemon(signal).then(() => this.daemon.start());
    await this.#daemonUp;
    await waitFor('every gate to be back', async () => (await this.daemon.list()).every(({ state }) => state !== 'waiting'), STALL);
    this.#restarts++;
  }

  async #killCall(client) {
    let answered = false;
    const call = this.#call(client, 'victim').then(() => (answered = true));
    const find = async () =>
      (await this.daemon.list()).flatMap(({ calls }) => calls).find(({ tool, state }) => tool === 'victim' && state === 'running');
    const victim = await waitFor('the call to be listed', async () => answered || (await find()), STALL);
    if (victim.id) assert.equal((await this.daemon.command(['kill', victim.id])).status, 0);
    await call;
  }

  async #replace(place, kill) {
    if (kill) {
      this.#clients[place].record.leftAt = Date.now();
      this.#clients[place].kill();
    }
    await this.#close(this.#clients[place]);
    await this.#open(place);
  }

  #reach(fraction) {
    return waitFor('more calls', () => this.#progress >= fraction, Infinity);
  }

  /** One in each equal part of the run, of each kind in turn. The first session lasts through them all. */
  async #upset() {
    const anyPlace = (from) => from + Math.floor(this.chance() * (SESSIONS - from));
    const kinds = Object.entries({
      'daemon killed': () => this.#restart('SIGKILL'),
      'daemon stopped': () => this.#restart('SIGTERM'),
      'gate killed': () => this.#replace(anyPlace(1), true),
      'operator kill': () => this.#killCall(this.#clients[anyPlace(0)]),
      'session closed': () => this.#replace(anyPlace(1), false),
    });
    for (let i = 0; i < this.upsets; i++) {
      const [name, upset] = kinds[i % kinds.length];
      const at = (i + this.chance()) / this.upsets;
      if (at > RESTARTS_UNTIL && name.startsWith('daemon')) continue;
      await this.#reach(at);
      if (at > WARM_AT) this.warm ??= this.#memory();
      await upset();
      this.#count(name);
    }
  }

  #memory() {
    return { daemon: this.daemon.process.status('RssAnon'), gate: this.#clients[0].gate.status('RssAnon') };
  }

  async #watch(signal) {
    const done = () => Object.values(this.tally).reduce((sum, count) => sum + count, 0);
    for (let last = done(), quiet = 0, second = 1; ; second++) {
      await sleep(1000, null, { signal });
      [last, quiet] = [done(), done() === last ? quiet + 1000 : 0];
      if (second % 20 === 0) this.log(`${this.#sent} calls, ${this.failures.length} failures`);
      const died = this.#clients.some(({ gate, killed, leaving }) => !gate.alive && !killed && !leaving);
      if (quiet < STALL && !died) continue;
      const sessions = this.#clients.map(({ unanswered, stderr }) => `unanswered: ${unanswered}\n${stderr}`);
      throw new Error(`${died ? 'a gate has died' : 'nothing moves'}\n${sessions.join('\n')}\ndaemon: ${this.daemon.stderr}`);
    }
  }

  /** The history opens its files a moment after the start, or for the first report. */
  async #filesAtRest() {
    const countSockets = () => openFiles(this.daemon.process).filter((name) => name === 'socket').length;
    const sockets = countSockets();
    assert.equal((await this.daemon.command(['report'])).status, 0);
    await assertBecomes(countSockets, sockets);
    return openFiles(this.daemon.process);
  }

  async #work() {
    await this.daemon.start();
    const daemonFiles = await this.#filesAtRest();
    for (let place = 0; place < SESSIONS; place++) await this.#open(place);
    await this.#openCrowded(SESSIONS, CROWDED_POLICY, 'crowd');
    await this.#openCrowded(SESSIONS + 1, WAITING_POLICY, 'patient');
    // A gate opens a pidfd of its server at once, and one of its client a moment later.
    await assertBecomes(() => openFiles(this.#clients[0].gate).filter((name) => name.includes('pidfd')).length, 2);
    const gateFiles = openFiles(this.#clients[0].gate);
    this.#records.set(AGENT_NAME, new Record());
    const agent = await startAgent(this.daemon, { FORKFENCE_SOAK: this.#mark });
    await Promise.all([this.#upset(), this.#runAgent(agent)]);
    await Promise.all(this.#clients.map(({ drained }) => drained));
    const memory = this.#memory();
    this.log(`${JSON.stringify(this.tally, null, 2)}\nKiB: ${JSON.stringify({ warm: this.warm, end: memory })}`);

    await assertBecomes(() => openFiles(this.#clients[0].gate), gateFiles);
    // A stale record counts against its session, so none may be left even before the sessions end.
    await assertBecomes(() => ({ zombies: census(this.daemon).zombies }), { zombies: 0 });
    await Promise.all(this.#clients.map((client) => this.#close(client)));
    await assertBecomes(() => processesMarked(this.#mark), []);
    await assertProbeEmpty(this.daemon);
    // The one more socket leads to the child that resumes paused calls if the daemon dies.
    await assertBecomes(() => openFiles(this.daemon.process), [...daemonFiles, 'socket'].sort());
    assert.deepEqual(await this.daemon.list(), []);
    await this.#stopDaemon('SIGTERM');
    assert.deepEqual(this.failures, []);
    Object.assign(this.tally, await assertNothingSilent(this.daemon.audit.path, this.#records));
    assert.ok((this.tally['unmatched after a restart'] ?? 0) <= this.#restarts / 2);
    // The sanitizer keeps what is freed, and looks for leaks itself at each exit.
    for (const who of SANITIZED ? [] : ['daemon', 'gate'])
      assert.ok(memory[who] - this.warm[who] < GROWTH, `the ${who} grew from ${this.warm[who]} to ${memory[who]} KiB`);
  }

  async run() {
    const watching = new AbortController();
    try {
      await Promise.race([this.#work(), this.#watch(watching.signal)]);
    } finally {
      watching.abort();
      this.#over = true;
      for (const client of this.#clients) client.kill();
      await this.daemon.close();
    }
    return { ...this.tally, calls: this.#sent };
  }
}

/** Gives how often each kind of call and of upset came. `upsets` is at least 10. */
export const soak = (options) => new Soak(options).run();
