// The cloud sandboxes and containers that calls have created.
import { h } from './dom.js';
import { duration } from './format.js';
import { card, empty, linkTo, pill, rest, table } from './parts.js';

/** @type {Record<string, [import('./parts.js').Tone, string]>} */
const STATES = {
  creating: ['plain', 'Creating'],
  live: ['busy', 'Live'],
  destroying: ['warn', 'Destroying'],
  overdue: ['bad', 'Overdue'],
};

/** @param {import('./api.js').Sandbox} sandbox */
function sandboxView({ id, kind, state, name, grant, call, age_ms, remaining_ms, error }) {
  return h('tr', { 'data-key': `${kind} ${id}` },
    h('td', {}, h('div.line.name', { title: id }, id ?? 'No id yet'), h('div.line.small', {}, kind)),
    h('td', {}, pill(...STATES[state]), error && h('div.small', {}, error)),
    h('td', {}, h('div.line', {}, name), h('div.line.small', {}, grant)),
    h('td', {}, call && h('a.rule', { href: linkTo({ view: '', call }) }, call)),
    h('td', {}, duration(age_ms)),
    typeof remaining_ms === 'number' ? h('td', {}, duration(remaining_ms)) : h('td.muted', {}, 'No limit'));
}

/** @param {import('./api.js').Sandboxes} answer */
export const sandboxesView = ({ sandboxes, total, fault }) =>
  card('Sandboxes', null,
    fault && h('p.rest.alarm', {}, `The ledger cannot be read: ${fault}`),
    sandboxes.length > 0
      ? table('sandboxes', ['Sandbox', 'State', 'Server', 'Created by', 'Age', 'Time left'], sandboxes.map(sandboxView))
      : !fault && empty('No call has a live sandbox or container.'),
    rest(sandboxes.length, total, 'first'));
