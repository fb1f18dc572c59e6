// What several views share.
import { h } from './dom.js';
import { count } from './format.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {'good' | 'busy' | 'warn' | 'bad' | 'plain'} Tone */

/** What the address says to show: `view`, `show`, `session` or `call`. @param {string} name */
export const chosen = (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? '';

/** The present address with these choices changed; an empty one is dropped. @param {Record<string, string>} changes */
export function linkTo(changes) {
  const choices = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(changes)) {
    if (value) choices.set(name, value);
    else choices.delete(name);
  }
  // A bare # would scroll to the top.
  return `#${String(choices) || 'show=all'}`;
}

/**
 * Gives a function that names a session, with its id if another of `all` has the same name.
 * @param {{session: string, name: string}[]} all
 */
export function sessionNamer(all) {
  const firsts = new Map(all.map(({ name, session }) => [name, session]));
  const shared = new Set(all.filter(({ name, session }) => firsts.get(name) !== session).map(({ name }) => name));
  return (/** @type {{session: string, name: string}} */ { session, name }) => (shared.has(name) ? `${name} (${session})` : name);
}

/** @param {Tone} tone @param {string} text @param {string} [title] */
export const pill = (tone, text, title) => h(`span.pill.${tone}`, { title }, text);

/** @type {Record<string, [Tone, string]>} */
const STATES = {
  running: ['busy', 'Running'],
  paused: ['warn', 'Paused'],
  answered: ['busy', 'Background'],
  held: ['warn', 'Held'],
  queued: ['warn', 'Queued'],
  ok: ['good', 'Done'],
  error: ['plain', 'Failed'],
  cancelled: ['plain', 'Cancelled'],
  unanswered: ['plain', 'No reply'],
  stopped: ['bad', 'Stopped'],
  denied: ['warn', 'Denied'],
  open: ['plain', 'Not ended'],
};

/** @param {string} state  a call's */
export const toneOf = (state) => STATES[state][0];
/** @param {string} state */
export const stateName = (state) => STATES[state][1];
/** @param {string} state */
export const statePill = (state) => pill(...STATES[state]);

/** @param {number} fraction */
export const percent = (fraction) => `${(100 * Math.max(0, Math.min(1, fraction))).toFixed(2)}%`;

/**
 * An amount against its limit.
 * @param {number} value
 * @param {number | null} limit
 * @param {(n: number) => string} format
 * @param {{owner?: string | null, observed?: boolean}} [about]  the limit, whose owner is named unless it is the call
 */
export function meter(value, limit, format, { owner, observed } = {}) {
  const words = [owner && owner !== 'call' && `${owner}'s`, observed && 'observed'].filter(Boolean);
  const tone = !limit || value < 0.8 * limit ? 'busy' : value < limit ? 'warn' : 'bad';
  return h('div.meter', {},
    h('div.line', {}, format(value), limit !== null && h('span.muted', {}, ` / ${format(limit)}`)),
    limit !== null && h('svg', { 'aria-hidden': 'true' },
      h('rect.track', { width: '100%', height: '100%' }),
      h(`rect.${tone}`, { width: percent(limit ? value / limit : 1), height: '100%' })),
    words.length > 0 && h('div.line.small', {}, `${words.join(' ')} limit`));
}

/** @param {string} title @param {Child} aside @param {...(Child | Child[])} body */
export const card = (title, aside, ...body) =>
  h('section.card', { 'aria-label': title, 'data-key': title }, h('header', {}, h('h2', {}, title), aside), ...body);

export const closeLink = () => h('a.close', { href: linkTo({ call: '' }), 'aria-label': 'Close', title: 'Close (Esc)' }, '×');

/** A fact with no value is left out. @param {Record<string, Child>} facts */
export const factsList = (facts) =>
  h('dl.facts', {}, Object.entries(facts).flatMap(([name, value]) => (value ? [h('dt', {}, name), h('dd', {}, value)] : [])));

/** A name from the history, which is empty if the log had lost it. @param {string} name */
export const orUnknown = (name) => name || '(unknown)';

/** @param {string} text */
export const empty = (text) => h('p.empty', {}, text);

/** @param {number} shown @param {number} total @param {string} which */
export const rest = (shown, total, which) =>
  total > shown && h('p.rest', {}, `Showing the ${which} ${count(shown)} of ${count(total)}.`);

/** @param {string} kind @param {Child[]} headings @param {Element[]} rows */
export const table = (kind, headings, rows) =>
  h('div.scroller', {}, h(`table.${kind}`, {},
    h('thead', {}, h('tr', {}, headings.map((heading) => h('th', { scope: 'col' }, heading)))),
    h('tbody', {}, rows)));
