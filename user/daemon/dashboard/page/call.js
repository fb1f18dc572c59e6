// One call: what became of it, its usage over time, and its processes.
import { chart } from './chart.js';
import { h } from './dom.js';
import { bytes, bytesOf, clock, count, duration, several } from './format.js';
import { card, empty, linkTo, statePill } from './parts.js';

/** @typedef {import('./api.js').Call} Call */
/** @typedef {import('./api.js').Process} Process */

/** @type {Record<string, string>} */
const EVIDENCE = {
  match: "Its command line, environment or directory holds one of this call's arguments.",
  alone: 'It began while this was the only call in flight.',
  turn: 'It began while the server worked on this call alone.',
  shared: 'Several calls were in flight, and it may belong to another.',
};
const DEEPEST = 12;
const FEWEST_FOLDED = 3;

/** @param {Process} process */
function fate({ status, signal }) {
  if (status === undefined) return 'running';
  return signal ? (signal === 9 ? 'killed' : `signal ${signal}`) : `exit ${status}`;
}

/** @param {Process[]} alike  siblings that share a line @param {Element | false} children */
function processView(alike, children) {
  const [first] = alike;
  const memory = alike.reduce((sum, each) => sum + (each.memory_bytes ?? 0), 0);
  const pids = alike.map(({ pid }) => pid).join(', ');
  return h('li', { 'data-key': first.pid },
    h('div.process', {},
      h('span.muted', { title: `pid ${pids}` }, alike.length > 1 ? `${count(alike.length)} ×` : first.pid),
      h(first.command ? 'code' : 'span.muted', { title: first.command }, first.command || 'forked, with no exec'),
      h(first.signal ? 'span.alarm' : 'span.muted', {}, memory > 0 && `${bytes(memory)} · `, fate(first))),
    children);
}

/** Childless siblings that differ only in their pids share a line. @param {Process[]} processes */
function treeView(processes) {
  const byPid = new Map(processes.map((process) => [process.pid, process]));
  /** @type {Map<Process | undefined, Process[]>} */
  const families = new Map();
  for (const process of [...processes].sort((a, b) => a.pid - b.pid)) {
    const parent = byPid.get(process.ppid);
    families.set(parent, families.get(parent) ?? []).get(parent)?.push(process);
  }

  /** @param {Process | undefined} parent @param {number} depth @returns {Element[]} */
  function lines(parent, depth) {
    /** @type {Map<string | Process, Process[]>} */
    const groups = new Map();
    for (const child of families.get(parent) ?? []) {
      const likeness = families.has(child) ? child : `${fate(child)} ${child.command}`;
      groups.set(likeness, groups.get(likeness) ?? []).get(likeness)?.push(child);
    }
    return [...groups.values()]
      .flatMap((group) => (group.length < FEWEST_FOLDED ? group.map((one) => [one]) : [group]))
      .flatMap((alike) => {
        const below = lines(alike[0], depth + 1);
        if (depth >= DEEPEST) return [processView(alike, false), ...below];
        return [processView(alike, below.length > 0 && h('ul', {}, below))];
      });
  }
  return h('ul.tree', {}, lines(undefined, 0));
}

/** @param {Call} call */
function processesView({ tree, left_out, over, processes }) {
  if (!processes) return null;
  const kinds = Object.entries(EVIDENCE).filter(([name]) => tree.some(({ evidence }) => evidence === name));
  const share = (/** @type {string} */ name) => tree.filter(({ evidence }) => evidence === name).length;
  if (tree.length + left_out === 0)
    return h('section.muted', {}, over ? 'It started no process.' : 'It has started no process.');
  return [
    h('section', {},
      h('h3', {}, `${several(tree.length + left_out, 'process', 'processes')} in all`),
      treeView(tree),
      left_out > 0 && h('p.small', {}, `${count(left_out)} of them are not shown.`)),
    h('section', {},
      h('h3', {}, 'Why they are charged to this call'),
      h('dl.facts', {}, kinds.flatMap(([name, meaning]) => [
        h('dt', {}, h('code', {}, name)),
        h('dd', {}, kinds.length > 1 && `${count(share(name))} × `, meaning),
      ]))),
  ];
}

/** @param {Call} call */
function verdictView({ stopped, breach, state, rule, observed, approval }) {
  if (stopped) return h('div.verdict.bad', {}, h('div.small', {}, 'The agent was told'), stopped);
  if (breach) {
    const done = { observe: 'was only observed', refuse: 'refused the surplus' }[breach.action] ?? 'stopped it';
    return h('div.verdict.warn', {}, `It reached the ${breach.level}'s ${breach.limit} limit, which ${done}.`);
  }
  if (observed) return h('div.verdict.warn', {}, 'Without --observe it would have met the rule ', h('code', {}, rule), '.');
  if (state === 'denied' && approval && approval.outcome !== 'approved')
    return h('div.verdict.warn', {}, approval.outcome === 'timeout' ? 'No one approved it in time.' : 'A person denied it.');
  if (state === 'denied' || state === 'held')
    return h('div.verdict.warn', {}, `It ${state === 'held' ? 'is held' : 'was denied'} by the rule `, h('code', {}, rule), '.');
  return null;
}

/** @param {Call} call */
function factsView(call) {
  const { approval } = call;
  const decider = typeof approval?.uid === 'number' ? ` by uid ${approval.uid}` : '';
  const facts = {
    Call: h('code', {}, call.id),
    Server: `${call.name} · for ${call.grant}${call.risk ? ` · a ${call.risk}-risk tool` : ''}`,
    Started: clock(call.date),
    [call.over ? 'Took' : 'So far']: call.duration_ms > 0 && `${duration(call.duration_ms)}${call.cpu_ms ? `, with ${duration(call.cpu_ms)} of CPU` : ''}`,
    Wrote: call.written && `${bytesOf(call.written.now, call.written.limit)} to disk`,
    Waited: call.room_wait_ms > 0 && `${duration(call.room_wait_ms)} for ${call.waited_for ?? 'room'}`,
    Approval: approval &&
      `${approval.outcome}${decider} after ${duration(call.waited_ms)}${approval.reason ? `: ${approval.reason}` : ''}`,
  };
  return h('dl.facts', {}, Object.entries(facts).flatMap(([name, value]) => (value ? [h('dt', {}, name), h('dd', {}, value)] : [])));
}

/** @param {Call} call */
function chartsView({ processes, memory, trace, duration_ms, over }) {
  if (!processes?.peak || !memory) return null;
  const points = over ? trace : [...trace, { ms: duration_ms, processes: processes.now, memory: memory.now }];
  return h('section.charts', {},
    chart('Processes', processes, points.map((point) => [point.ms, point.processes]), duration_ms, count),
    chart('Memory', memory, points.map((point) => [point.ms, point.memory]), duration_ms, bytes));
}

/** @param {Call | null} call */
export function callView(call) {
  const close = h('a.close', { href: linkTo({ call: '' }), 'aria-label': 'Close', title: 'Close (Esc)' }, '×');
  if (!call) return card('Call', close, empty('The daemon no longer remembers this call. The audit log does.'));
  return h('section.card.call', { 'aria-label': 'Call', 'data-key': call.id },
    h('header', {}, h('h2.line', { title: call.tool }, call.tool), statePill(call.state), close),
    h('section', {}, verdictView(call), factsView(call)),
    chartsView(call),
    processesView(call));
}
