// The totals, the timeline of calls, the sessions and the denials.
import { actionButton, stopCallButton } from './actions.js';
import { h } from './dom.js';
import { ago, bytes, bytesOf, clock, count, dateTime, day, duration } from './format.js';
import { card, chosen, empty, linkTo, meter, percent, pill, rest, sessionNamer, statePill, table, toneOf } from './parts.js';

/** @typedef {import('./api.js').Overview} Overview */
/** @typedef {import('./api.js').Row} Row */

const SPANS = [10, 30, 60, 120, 300, 900, 1800, 3600, 6 * 3600, 24 * 3600].map((seconds) => seconds * 1000);
const KINDS = { all: 'All', live: 'Live', stopped: 'Stopped', denied: 'Denied' };
const MOST_DENIALS = 12;
const NOTABLE_WRITE_BYTES = 2 ** 20;

/** @param {number | null | undefined} value @param {number | null | undefined} limit */
const wrote = (value, limit) => value && value >= NOTABLE_WRITE_BYTES && `wrote ${bytesOf(value, limit ?? null)}`;

/** @param {Overview} overview */
export function totalsView({ totals, sessions }) {
  const unmeasured = sessions.length > 0 && sessions.every(({ usage }) => !usage);
  const figures = [
    ['Sessions', count(totals.sessions)],
    ['Processes', unmeasured ? '–' : count(totals.processes)],
    ['Memory', unmeasured ? '–' : bytes(totals.memory_bytes)],
  ];
  return h('dl.totals', {}, figures.map(([name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value))));
}

/** @param {Row} row @param {number} span  of the timeline, which ends now */
function bar({ ago_ms, waited_ms, duration_ms, state }, span) {
  /** @param {string} kind @param {number} start  how long ago @param {number} length */
  const stretch = (kind, start, length) => {
    const [x1, x2] = [start, start - length].map((ms) => percent(1 - ms / span));
    return h(`line.${kind}`, { x1, x2, y1: '50%', y2: '50%' });
  };
  return h('svg.span', { 'aria-hidden': 'true' },
    h('line.axis', { x1: 0, x2: '100%', y1: '50%', y2: '50%' }),
    waited_ms > 0 && stretch('waiting', ago_ms, waited_ms),
    stretch(`ran.${toneOf(state)}`, ago_ms - waited_ms, duration_ms));
}

/** @param {Row} row */
function remark({ state, rule, command }) {
  return state === 'denied' ? rule : command?.replace(/^(\/usr)?(\/bin\/)?(ba)?sh -c /, '');
}

/** @param {import('./api.js').Gauge | undefined} gauge @param {Row} row @param {(n: number) => string} format */
function usage(gauge, row, format) {
  if (!gauge?.peak) return h('td.muted', {}, '–');
  const spent = row.over || row.state === 'stopped';
  return h('td', { title: spent ? 'At its peak' : 'Now' }, meter(spent ? gauge.peak : gauge.now, gauge.limit, format, gauge));
}

/** @param {Row} row @param {number} span @param {string} server */
function rowView(row, span, server) {
  const link = linkTo({ call: row.id });
  const about = [server, wrote(row.written?.now, row.written?.limit), remark(row)].filter(Boolean).join(' · ');
  const flag = row.limit ?? (row.observed && 'observed');
  return h('tr', { 'data-key': row.id, 'data-link': link, 'aria-current': chosen('call') === row.id && 'true' },
    h('td.muted', {}, h('time', { datetime: new Date(row.date).toISOString() }, clock(row.date), ' ', h('div.small', {}, day(row.date)))),
    h('td', {}, h('a.line.name', { href: link, title: row.tool }, row.tool), h('div.line.small', { title: about }, about)),
    h('td', {}, statePill(row.state), flag && h('div.line.small.flag', {}, flag)),
    h('td', {}, bar(row, span)),
    h('td', {}, row.duration_ms || row.processes ? duration(row.duration_ms) : h('span.muted', {}, '–')),
    usage(row.processes, row, count),
    usage(row.memory, row, bytes));
}

/** @param {Overview} overview @param {boolean} hasEarlier  the history has such calls from before the daemon's start */
export function callsView({ calls, counts, sessions, started }, hasEarlier) {
  const show = chosen('show') || 'all';
  const oldest = Math.max(0, ...calls.map((row) => row.ago_ms));
  const span = SPANS.find((each) => each >= oldest) ?? oldest;
  const known = [...calls, ...sessions.map(({ id, name }) => ({ session: id, name }))];
  const nameOf = sessionNamer(known);
  const selected = known.find(({ session }) => session === chosen('session'));
  const only = selected ? nameOf(selected) : chosen('session');
  const filters = h('nav.filters', { 'aria-label': 'Which calls' },
    only && h('a.chip', { href: linkTo({ session: '' }), title: 'Show every session', 'data-key': 'only' }, `Only ${only} ×`),
    Object.entries(KINDS).map(([kind, name]) =>
      h('a', { href: linkTo({ show: kind }), 'aria-current': kind === show && 'true' },
        `${name} `, h('span.muted', {}, count(counts[kind])))));
  const none = show === 'live' ? 'No live calls.' : `None among the recent calls. The daemon has run since ${dateTime(started)}.`;
  const axis = h('div.ends', {}, h('span', {}, `${duration(span)} ago`), h('span', {}, 'now'));
  const headings = ['Started', 'Tool', 'State', axis, 'Took', 'Processes', 'Memory'];
  return card('Calls', filters,
    calls.length > 0
      ? table('calls', headings, calls.map((row) => rowView(row, span, nameOf(row))))
      : empty(show === 'all' && !hasEarlier ? 'No calls yet. They appear here as they are made.' : none),
    rest(calls.length, counts[show], 'latest'));
}

/** A call that has not begun may not be among the calls yet, so it has no link. @param {import('./api.js').WaitingCall} call */
function waitingCallView({ id, session, name, tool, waiting, waits_for, waited_ms }) {
  const isPaused = waiting === 'paused';
  return h('tr', { 'data-key': id, 'data-link': isPaused && linkTo({ call: id }) },
    h('td', {}, h('div.line.name', { title: tool }, tool), h('div.line.small', { title: name }, `${name} (${session})`)),
    h('td', {}, pill('warn', isPaused ? 'Paused' : 'Not begun')),
    h('td', {}, waits_for ?? 'room'),
    h('td', {}, duration(waited_ms)),
    h('td', {}, stopCallButton({ id, tool, name })));
}

/** @param {Overview} overview */
export const waitingView = ({ waiting, totals }) =>
  waiting.length > 0 && card('Waiting for room', null,
    table('waits', ['Tool', 'State', 'Waits for', 'So far', ''], waiting.map(waitingCallView)),
    rest(waiting.length, totals.waiting, 'first'));

/** @param {import('./api.js').Session} session */
function sessionView({ id, name, grant, uid, date, command, state, observe, usage: used, limits }) {
  const link = linkTo({ session: chosen('session') === id ? '' : id });
  const written = wrote(used?.disk_write_bytes, limits?.disk_write_bytes);
  const stop = actionButton({
    route: 'stop', verb: 'Stop', target: encodeURIComponent(id), subject: `the session ${id} of ${name}`,
    effect: `It runs for ${grant} (uid ${uid}), since ${dateTime(date)}. Its calls are stopped, and it ends.`,
  });
  return h('tr', { 'data-key': id, 'data-link': link, 'aria-current': chosen('session') === id && 'true' },
    h('td', {},
      h('a.line.name', { href: link, title: `${id}: ${command.join(' ')}` }, name),
      h('div.line.small', {}, [grant, state !== 'open' && state, observe && 'observing'].filter(Boolean).join(' · ')),
      h('div.line.small', { title: `Since ${dateTime(date)}` }, id),
      Boolean(written) && h('div.small', {}, written)),
    used && limits
      ? [h('td', {}, meter(used.processes, limits.processes, count)), h('td', {}, meter(used.memory_bytes, limits.memory_bytes, bytes))]
      : h('td.muted', { colspan: 2 }, 'Not measured'),
    h('td', {}, state !== 'ending' && stop));
}

/** @param {Overview} overview */
export const sessionsView = ({ sessions, totals }) =>
  card('Sessions', null,
    sessions.length > 0
      ? table('sessions', ['Server', 'Processes', 'Memory', ''], sessions.map(sessionView))
      : empty('No session is open.'),
    rest(sessions.length, totals.sessions, 'oldest'));

/** @param {import('./api.js').Denial} denial */
function denialView({ rule, name, observed, count: times, ago_ms, call }) {
  const link = linkTo({ call });
  return h('tr', { 'data-key': `${rule} ${name}`, 'data-link': link },
    h('td', {},
      h('a.line.rule', { href: link, title: rule }, rule),
      h('div.line.small', {}, `${name} · last ${ago(ago_ms)} `, observed && pill('plain', 'Observed', 'The calls ran'))),
    h('td', {}, count(times)));
}

/** @param {Overview} overview */
export function denialsView({ denials, started }) {
  const most = [...denials].sort((a, b) => b.count - a.count).slice(0, MOST_DENIALS);
  return card('Denials by rule', null,
    most.length > 0 ? table('denials', ['Rule', 'Calls'], most.map(denialView)) : empty(`No rule has denied a call since ${dateTime(started)}.`),
    rest(most.length, denials.length, 'busiest'));
}
