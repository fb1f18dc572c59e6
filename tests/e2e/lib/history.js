// A made-up audit log with every way for a call to end, and the sums that a report must give for any log.
import { userInfo } from 'node:os';
import { seededBelow } from './random.js';

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

/** The lines of one session on the host's daemon. Each method takes a time in milliseconds since 1970. */
export class LoggedSession {
  static #count = 0;
  #calls = 0;

  constructor({ uid = userInfo().uid, name = 'shell', observe = false } = {}) {
    Object.assign(this, { uid, name, observe, id: (++LoggedSession.#count).toString(16).padStart(12, '0') });
  }

  line(time, event, fields) {
    return `${JSON.stringify({ v: 1, time: new Date(time).toISOString(), event, session: this.id, ...fields, owner: this.uid })}\n`;
  }

  start(time) {
    const { name, uid, observe } = this;
    return this.line(time, 'session.start', { name, grant: 'ci', uid, command: ['server'], mechanism: 'lsm', observe });
  }

  get lastCall() {
    return `${this.id}-${this.#calls}`;
  }

  decide(time, tool, decision = 'allow') {
    this.#calls++;
    const rule = decision === 'allow' ? null : `tools.${tool}.action`;
    return this.line(time, 'call.start', { call: this.lastCall, request_id: this.#calls, tool, decision, rule });
  }

  end(time, tool, fields) {
    return this.line(time, 'call.end', {
      call: this.lastCall, outcome: 'ok', duration_ms: 5, reply_ms: 5, peak_processes: 1, peak_threads: 1, peak_memory_bytes: 4096,
      cpu_ms: 1, disk_write_bytes: 0, peak_disk_write_bytes: 0, waited_ms: 0, tool, name: this.name, uid: this.uid, ...fields,
    });
  }

  call(time, tool, fields) {
    return this.decide(time, tool) + this.end(time + 5, tool, fields);
  }
}

/** `count` calls of four users, evenly spread from one time to another. */
export function busyLog(count, from, to) {
  const draw = seededBelow(7);
  const sessions = [0, 61001, 61002, 61003].flatMap((uid) =>
    [{ name: 'shell' }, { name: 'cloud' }, { name: 'trial', observe: true }].map((options) => new LoggedSession({ uid, ...options })));
  const sandboxes = [];
  let text = sessions.map((session) => session.start(from)).join('');

  for (let i = 0; i < count; i++) {
    const time = from + Math.floor((i * (to - from)) / count);
    const session = sessions[draw(sessions.length)];
    const tool = `tool_${draw(6)}`;
    const way = draw(10);
    const usage = { cpu_ms: draw(5000), peak_processes: draw(300), peak_memory_bytes: draw(2 ** 20) * 4096, disk_write_bytes: draw(2 ** 30) };
    const outcome = ['ok', 'ok', 'ok', 'error', 'stopped', 'cancelled', 'unanswered'][draw(7)];
    const approval = way === 1 && !session.observe && ['approved', 'denied', 'timeout', 'cancelled'][draw(4)];

    text += session.decide(time, tool, way === 0 ? 'deny' : approval ? 'hold' : 'allow');
    const call = session.lastCall;
    if (approval) text += session.line(time + 1, 'approval', { call, outcome: approval, uid: 0, reason: null });
    if (approval === 'approved') text += session.line(time + 2, 'call.start', { call, tool, decision: 'allow', rule: null });
    if ((way === 0 && !session.observe) || (approval && approval !== 'approved')) continue;
    text += session.line(time + 2, 'process.exec', { pid: 9, ppid: 8, call, evidence: 'match', candidates: [], argv: ['make', `${i}`] });
    if (way === 2) {
      const sandbox = { call, kind: 'vm', id: `vm-${i}` };
      const policies = draw(2) ? [sandbox] : [sandbox, { ...sandbox, ceiling: true }];
      text += policies.map((fields) => session.line(time + 3, 'sandbox.create', fields)).join('');
      sandboxes.push({ session, policies });
    } else if (way === 3 && sandboxes.length > 3) {
      const [old] = sandboxes.splice(draw(sandboxes.length), 1);
      text += old.policies.map((fields) => old.session.line(time + 3, 'sandbox.destroy', { ...fields, reason: 'ttl' })).join('');
    }
    if (way !== 4 || draw(5)) text += session.end(time + 5, tool, { ...usage, outcome });
  }
  return text;
}

export const parseLog = (text) => text.split('\n').slice(0, -1).map((line) => JSON.parse(line));

/** Each call of a log: `{id, user, server, tool, started, state, ended, usage}`. */
export function callsIn(events) {
  const sessions = new Map(events.filter(({ event }) => event === 'session.start').map((start) => [start.session, start]));
  const calls = new Map();
  for (const each of events) {
    const time = Date.parse(each.time);
    const session = sessions.get(each.session);
    if (each.event === 'call.start' && !calls.has(each.call))
      calls.set(each.call, { id: each.call, user: session.uid, server: session.name, tool: each.tool, started: time, state: 'open', usage: {} });
    const end = (state, usage = {}) => Object.assign(calls.get(each.call), { state, ended: time, usage });
    if (each.event === 'call.start' && each.decision === 'deny' && !session.observe) end('denied');
    if (each.event === 'approval' && each.outcome !== 'approved') end(each.outcome === 'cancelled' ? 'cancelled' : 'denied');
    if (each.event === 'call.end') end(each.outcome, each);
  }
  return calls;
}

/** The sums of each group, by its uid or its name. */
export function referenceReport(events, { by, since, until }) {
  const calls = callsIn(events);
  const groups = {};
  const groupOf = (call) => (groups[call[by]] ??= {
    calls: 0, denied: 0, stopped: 0, cpu_ms: 0, peak_processes: 0, peak_memory_bytes: 0, disk_write_bytes: 0, sandbox_ms: 0,
  });

  for (const call of [...calls.values()].filter(({ ended }) => ended >= since && ended <= until)) {
    const group = groupOf(call);
    group.calls++;
    if (call.state === 'denied' || call.state === 'stopped') group[call.state]++;
    for (const key of ['cpu_ms', 'disk_write_bytes']) group[key] += call.usage[key] ?? 0;
    for (const key of ['peak_processes', 'peak_memory_bytes']) group[key] = Math.max(group[key], call.usage[key] ?? 0);
  }
  for (const create of events.filter(({ event, ceiling }) => event === 'sandbox.create' && !ceiling)) {
    const destroy = events.find(({ event, id }) => event === 'sandbox.destroy' && id === create.id);
    const life = Math.min(until, destroy ? Date.parse(destroy.time) : until) - Math.max(since, Date.parse(create.time));
    if (life > 0) groupOf(calls.get(create.call)).sandbox_ms += life;
  }
  return groups;
}

/** The groups of `report --json`, in the form of referenceReport(). */
export const groupsOf = ({ groups }) => Object.fromEntries(groups.map(({ name, uid, ...sums }) => [uid ?? name, sums]));
