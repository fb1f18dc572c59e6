// The history: a search through it, the calls from before the daemon's start, and one call of it.
import { getHistory, reusing } from './api.js';
import { h } from './dom.js';
import { bytes, clock, count, dateTime, day, duration, several } from './format.js';
import { card, chosen, closeLink, empty, factsList, linkTo, statePill, stateName, table, orUnknown } from './parts.js';

/** @typedef {import('./api.js').PastCall} PastCall */
/** @typedef {import('./api.js').Found} Found */

const STATES = ['ok', 'error', 'stopped', 'denied', 'cancelled', 'unanswered', 'open'];
const FILTERS = ['user', 'server', 'tool', 'state', 'session', 'since', 'until'];
const MINUTE = 60_000;

const search = reusing(getHistory, 5000);
const searchEarlier = reusing(getHistory, 30_000);

/** @param {number | null} value @param {(n: number) => string} format */
const amount = (value, format) => (value ? h('td', {}, format(value)) : h('td.muted', {}, '–'));

/** @param {PastCall} call */
function rowView(call) {
  const link = linkTo({ call: call.id });
  const about = [orUnknown(call.name), call.state === 'denied' ? call.rule : call.command].filter(Boolean).join(' · ');
  return h('tr', { 'data-key': call.id, 'data-link': link, 'aria-current': chosen('call') === call.id && 'true' },
    h('td.muted', {}, h('time', { datetime: new Date(call.date).toISOString() }, clock(call.date), ' ', h('div.small', {}, day(call.date)))),
    h('td', {}, h('a.line.name', { href: link, title: call.tool }, orUnknown(call.tool)), h('div.line.small', { title: about }, about)),
    h('td', {}, statePill(call.state), call.limit && h('div.line.small.flag', {}, call.limit)),
    h('td', {}, h('div.line', { title: call.user }, orUnknown(call.user))),
    amount(call.duration_ms, duration),
    amount(call.peak_processes, count),
    amount(call.peak_memory_bytes, bytes));
}

/** @param {PastCall[]} calls */
const callsTable = (calls) =>
  table('calls', ['Started', 'Tool', 'State', 'User', 'Took', 'Processes', 'Memory'], calls.map(rowView));

/** Says so if an answer of the history lacks the latest calls. @param {import('./api.js').Coverage} answer */
export function gapView({ is_behind, fault }) {
  if (fault) return h('p.rest.alarm', {}, `The latest calls are missing: ${fault}.`);
  return is_behind && h('p.rest.alarm', {}, 'The history is still being built from the audit log, so the latest calls are missing.');
}

/** Shows a failure of the history in the place of one card, so that the approvals and live calls stay. @param {string} title */
export const faultView = (title) => (/** @type {Error} */ error) =>
  card(title, null, h('p.rest.alarm', {}, `The history does not answer: ${error.message}. Trying again.`));

export const noHistoryView = (/** @type {string} */ title) =>
  card(title, null, empty("This daemon keeps no history. Only the host's daemon does, and only if its audit log is a file."));

/** @param {Found} found */
function formView({ users, servers, tools }) {
  /** @param {string} name @param {string} label @param {Record<string, string>} attributes */
  const input = (name, label, attributes) => h('label', {}, label, h('input', { 'data-choice': name, ...attributes }));
  /** @param {string} name @param {string} label @param {string[]} choices */
  const field = (name, label, choices) => [
    input(name, label, { type: 'text', list: `${name}-choices`, placeholder: 'Any' }),
    h('datalist', { id: `${name}-choices` }, choices.map((value) => h('option', { value }))),
  ];
  return h('div.search', { role: 'search' },
    field('user', 'User', users), field('server', 'Server', servers), field('tool', 'Tool', tools),
    h('label', {}, 'State', h('select', { 'data-choice': 'state', 'aria-label': 'State' },
      h('option', { value: '' }, 'Any'), STATES.map((value) => h('option', { value }, stateName(value))))),
    input('since', 'From', { type: 'datetime-local' }),
    input('until', 'To', { type: 'datetime-local' }));
}

/** The address lists the last call of each page before this one. @param {Found} found */
function pagesView({ calls, total, has_older, begins, kept_ms, kept_bytes }) {
  const passed = chosen('after').split(',').filter(Boolean);
  const beginning = begins ? `The history begins on ${dateTime(begins)}.` : 'The history is empty.';
  return h('footer.pages', {},
    h('span.small', {}, `${beginning} It keeps calls for ${duration(kept_ms)}, up to ${bytes(kept_bytes)} in all.`),
    h('nav.filters', { 'aria-label': 'Pages' },
      h('span.muted', {}, `${several(total, 'call matches', 'calls match')}${passed.length ? ` · page ${count(passed.length + 1)}` : ''}`),
      passed.length > 0 && h('a.chip', { href: linkTo({ after: passed.slice(0, -1).join() }), 'data-key': 'newer' }, 'Newer'),
      has_older && h('a.chip', { href: linkTo({ after: [...passed, calls.at(-1)?.id].join() }), 'data-key': 'older' }, 'Older')));
}

export async function loadHistory() {
  // The form's times are whole minutes in the browser's zone, and the last minute is included.
  const time = (/** @type {string} */ name, added = 0) => String(Math.max(0, Date.parse(chosen(name)) + added || 0));
  const found = await search({
    ...Object.fromEntries(FILTERS.map((name) => [name, chosen(name)])),
    since: time('since'), until: time('until', MINUTE - 1), id: chosen('after').split(',').at(-1) ?? '',
  });
  const cleared = Object.fromEntries([...FILTERS, 'after'].map((name) => [name, '']));
  return card('History',
    h('nav.filters', {},
      chosen('session') && h('a.chip', { href: linkTo({ session: '', after: '' }), 'data-key': 'only' }, `Only session ${chosen('session')} ×`),
      FILTERS.some(chosen) && h('a.chip', { href: linkTo(cleared) }, 'Clear the search')),
    formView(found), gapView(found),
    found.calls.length > 0 ? callsTable(found.calls) : empty('The history has no such call.'),
    pagesView(found));
}

/**
 * The calls that began before the daemon's start, of the kind that the Calls view shows, or null if there are none.
 * @param {import('./api.js').Overview} overview
 */
export async function loadEarlierCalls({ has_history, started, calls }) {
  const state = chosen('show') === 'all' ? '' : chosen('show');
  if (!has_history || state === 'live') return null;
  const title = "Before the daemon's start";
  return searchEarlier({ state, session: chosen('session'), until: String(started) }).then((found) => {
    const earlier = found.calls.filter(({ id }) => !calls.some((recent) => recent.id === id));
    const all = h('nav.filters', {},
      h('a.chip', { href: linkTo({ view: 'history', state, after: '' }) }, `${several(found.total, 'call')} in the history`));
    return earlier.length > 0 || gapView(found) ? card(title, all, gapView(found), callsTable(earlier)) : null;
  }, faultView(title));
}

/** @param {PastCall} call */
function verdictView({ state, message, killer, approval, rule }) {
  if (state === 'stopped') {
    const cause = killer === null ? message ?? 'The log names no limit of this call. Its session may have been stopped.' : `uid ${killer} stopped it.`;
    return h('div.verdict.bad', {}, h('div.small', {}, 'Why it was stopped'), cause);
  }
  if (state === 'open') return h('div.verdict.plain', {}, 'The audit log has no end for this call.');
  if (state !== 'denied') return message && h('div.verdict.warn', {}, message);
  if (approval && approval !== 'approved')
    return h('div.verdict.warn', {}, approval === 'timeout' ? 'No one approved it in time.' : 'A person denied it.');
  return h('div.verdict.warn', {}, 'It was denied by the rule ', h('code', {}, rule), '.');
}

/** @param {PastCall} call */
export function pastCallView(call) {
  const session = call.id.slice(0, call.id.lastIndexOf('-'));
  const { cpu_ms, decider, reason } = call;
  return h('section.card.call', { 'aria-label': 'Call', 'data-key': call.id },
    h('header', {}, h('h2.line', { title: call.tool }, orUnknown(call.tool)), statePill(call.state), closeLink()),
    h('section', {}, verdictView(call), factsList({
      Call: h('code', {}, call.id),
      Session: h('a', { href: linkTo({ session, after: '' }), title: 'Show only its calls' }, h('code', {}, session)),
      Server: `${orUnknown(call.name)}${call.grant ? ` · for ${call.grant}` : ''}`,
      User: [orUnknown(call.user), call.pod && `pod ${call.pod}`].filter(Boolean).join(' · '),
      Started: dateTime(call.date),
      Took: call.duration_ms !== null && `${duration(call.duration_ms)}${cpu_ms ? `, with ${duration(cpu_ms)} of CPU` : ''}`,
      Peaks: call.peak_processes && `${several(call.peak_processes, 'process', 'processes')}, ${bytes(call.peak_memory_bytes ?? 0)} of memory`,
      Wrote: call.disk_write_bytes && `${bytes(call.disk_write_bytes)} to disk`,
      'First ran': call.command && h('code', {}, call.command),
      Approval: call.approval && `${call.approval}${decider === null ? '' : ` by uid ${decider}`}${reason ? `: ${reason}` : ''}`,
    })),
    h('section.small', {}, 'This is from the history, which has no process tree. While the audit log has its processes, this prints them:',
      h('pre', {}, `forkfence events --session ${session}`)));
}
