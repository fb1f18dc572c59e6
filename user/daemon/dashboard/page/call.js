// One call: what became of it, its usage over time, and its processes.
import { stopCallButton } from './actions.js';
import { chart } from './chart.js';
import { h } from './dom.js';
import { bytes, bytesOf, count, dateTime, duration, several } from './format.js';
import { limitsView } from './limits.js';
import { closeLink, empty, factsList, linkTo, statePill } from './parts.js';
import { treeView } from './tree.js';

/** @typedef {import('./api.js').Call} Call */

/** @type {Record<string, string>} */
const EVIDENCE = {
  match: "Its command line, environment or directory holds one of this call's arguments.",
  alone: 'It began while this was the only call in flight.',
  turn: 'It began while the server worked on this call alone.',
  shared: 'Several calls were in flight, and it may belong to another.',
};
const STOPPABLE = ['running', 'paused', 'answered'];

/** @param {Call} call */
function processesView({ tree, left_out, missed_start, over, processes }) {
  if (!processes) return null;
  const kinds = Object.entries(EVIDENCE).filter(([name]) => tree.some(({ evidence }) => evidence === name));
  const share = (/** @type {string} */ name) => tree.filter(({ evidence }) => evidence === name).length;
  const gap = missed_start && "Processes that ended before the daemon's start are not known.";
  if (tree.length + left_out === 0)
    return h('section.muted', {}, gap || (over ? 'It started no process.' : 'It has started no process.'));
  return [
    h('section', {},
      h('h3', {}, `${several(tree.length + left_out, 'process', 'processes')}${gap ? '' : ' in all'}`),
      gap && h('p.small', {}, gap),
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

/** The text for the agent, under a heading that claims only what the gate has reported. @param {Call} call */
function toldView({ told, was_told, stopped, state }) {
  const text = told ?? stopped;
  const heading = was_told ? 'The agent was told' : state === 'denied' ? 'Why it was denied' : stopped ? 'Why it was stopped' : 'Why it did not run';
  return text && h(`div.verdict.${state === 'denied' ? 'warn' : 'bad'}`, {},
    h('div.small', {}, heading),
    text,
    !was_told && h('p.muted', {}, 'Nothing shows that this has reached the agent.'));
}

/** @param {Call} call */
function verdictView({ stopped, breach, state, rule, observed, approval }) {
  /** @param {...import('./dom.js').Child} words */
  const verdict = (...words) => h('div.verdict.warn', {}, ...words);
  if (stopped) return null;
  if (breach) {
    const done = { observe: 'was only observed', refuse: 'refused the surplus' }[breach.action] ?? 'stopped it';
    return verdict(`It reached the ${breach.level}'s ${breach.limit} limit, which ${done}.`);
  }
  if (observed) return verdict('Without --observe it would have met the rule ', h('code', {}, rule), '.');
  if (state === 'queued') return verdict('It waits in its gate for its turn, and has not reached the server.');
  if (state === 'denied' && approval && approval.outcome !== 'approved')
    return verdict(approval.outcome === 'timeout' ? 'No one approved it in time.' : 'A person denied it.');
  if (state === 'denied' || state === 'held')
    return verdict(`It ${state === 'held' ? 'is held' : 'was denied'} by the rule `, h('code', {}, rule), '.');
  return null;
}

/** @param {Call} call */
function factsView(call) {
  const { approval } = call;
  const decider = typeof approval?.uid === 'number' ? ` by uid ${approval.uid}` : '';
  const facts = {
    Call: h('code', {}, call.id),
    Session: h('a', { href: linkTo({ session: call.session }), title: 'Show only its calls' }, h('code', {}, call.session)),
    Server: `${call.name} · for ${call.grant}${call.risk ? ` · a ${call.risk}-risk tool` : ''}`,
    Started: dateTime(call.date),
    [call.over ? 'Took' : 'So far']: call.duration_ms > 0 && `${duration(call.duration_ms)}${call.cpu_ms ? `, with ${duration(call.cpu_ms)} of CPU` : ''}`,
    Wrote: call.written && `${bytesOf(call.written.now, call.written.limit)} to disk`,
    Waited: call.room_wait_ms > 0 && `${duration(call.room_wait_ms)} for ${call.waited_for ?? 'room'}`,
    Queued: call.was_queued && `for ${duration(call.waited_ms)}`,
    Approval: approval &&
      `${approval.outcome}${decider} after ${duration(call.waited_ms)}${approval.reason ? `: ${approval.reason}` : ''}`,
  };
  return factsList(facts);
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
  const close = closeLink();
  if (!call) {
    return h('section.card.call', { 'aria-label': 'Call' },
      h('header', {}, h('h2', {}, 'Call'), close),
      empty('The daemon does not remember this call.'));
  }
  return h('section.card.call', { 'aria-label': 'Call', 'data-key': call.id },
    h('header', {}, h('h2.line', { title: call.tool }, call.tool), statePill(call.state),
      STOPPABLE.includes(call.state) && stopCallButton(call), close),
    h('section', {}, verdictView(call), toldView(call), factsView(call)),
    chartsView(call),
    processesView(call),
    call.binding.length > 0 && h('section', { 'data-key': 'limits' }, h('h3', {}, 'Limits'), limitsView(call.binding)));
}
