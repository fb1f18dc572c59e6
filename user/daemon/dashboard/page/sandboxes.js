// The cloud sandboxes and containers that calls have created.
import { actionButton } from './actions.js';
import { h } from './dom.js';
import { duration, several } from './format.js';
import { card, empty, linkTo, pill, rest, table } from './parts.js';

/** @typedef {import('./api.js').Sandbox} Sandbox */

/** @type {Record<string, [import('./parts.js').Tone, string]>} */
const STATES = {
  creating: ['plain', 'Creating'],
  live: ['busy', 'Live'],
  destroying: ['warn', 'Destroying'],
  overdue: ['bad', 'Overdue'],
};

/** @type {Record<string, string>} */
const REASONS = {
  ttl: 'Its ttl has run out.',
  idle_ttl: 'No call has named it within its idle_ttl.',
  max_time: 'Its kind has used up its max_time.',
  session_end: 'Its session has ended.',
  kill: 'An operator has ordered its end.',
};

/** @param {Sandbox} sandbox */
function nextStep({ next, retry_ms = 0, failures, name, grant }) {
  if (next === 'nothing') return 'Nothing will destroy it.';
  if (next === 'reply') return 'Its destroy has been called again, and has not answered yet.';
  if (next === 'session') return `It will be destroyed once a session of ${name} runs for ${grant}.`;
  const when = retry_ms > 1000 ? `in ${duration(Math.round(retry_ms / 1000) * 1000)}` : 'in a moment';
  return `Its session will ${failures ? 'try again' : 'destroy it'} ${when}.`;
}

/** Why it is due, what has gone wrong, and what happens next. @param {Sandbox} sandbox */
function stateView(sandbox) {
  const { state, reason, failures, error, next } = sandbox;
  const failed = failures > 0 && next !== 'nothing' ? `Its destroy has failed ${several(failures, 'time')}` : 'It cannot be destroyed';
  const lines = [reason && (REASONS[reason] ?? reason), error && `${failed}: ${error}`, next && nextStep(sandbox)];
  return h('td', {}, pill(...STATES[state]), lines.map((line) => line && h('div.small.cause', {}, line)));
}

/** The daemon acts on every sandbox that has the id. @param {Sandbox} sandbox @param {Sandbox[]} all @param {number} viewer */
function buttonsView({ id, target, kind, name, container, ceiling }, all, viewer) {
  if (!target) return null;
  if (container) {
    const subject = `the container ${id?.slice(0, 12)} of ${name}`;
    return actionButton({ route: 'stop-container', verb: 'Stop', target, subject, effect: 'Its processes are killed. The session goes on.' });
  }
  const others = all.filter((other) => other.target === target && !other.container).length - 1;
  const subject = `the ${kind} sandbox ${id} of ${name}${others ? `, and ${several(others, 'other')} with that id` : ''}`;
  const forgetting = 'Nothing is destroyed. If it still exists, it stays at its provider and forkfence no longer counts it.';
  return [
    actionButton({ route: 'destroy', verb: 'Destroy', target, subject, effect: "The server's destroy tool is called for it. What it holds is lost." }),
    (viewer === 0 || !ceiling) && actionButton({
      route: 'forget', verb: 'Forget', target, subject,
      effect: viewer === 0 ? forgetting : `${forgetting} If the host's ceiling describes it too, that entry stays.`,
    }),
  ];
}

/** @param {Sandbox} sandbox @param {Sandbox[]} all @param {number} viewer */
function sandboxView(sandbox, all, viewer) {
  const { id, kind, ceiling, name, grant, call, age_ms, remaining_ms, reason } = sandbox;
  return h('tr', { 'data-key': `${call} ${id}` },
    h('td', {}, h('div.line.name', { title: id }, id ?? 'No id yet'), h('div.line.small', {}, kind, ceiling && ' · by the ceiling')),
    stateView(sandbox),
    h('td', {}, h('div.line', {}, name), h('div.line.small', {}, grant)),
    h('td', {}, call && h('a.rule', { href: linkTo({ view: '', call }) }, call)),
    h('td', {}, duration(age_ms)),
    remaining_ms === null || reason ? h('td.muted', {}, reason ? 'None' : 'No limit') : h('td', {}, duration(remaining_ms)),
    h('td', {}, buttonsView(sandbox, all, viewer)));
}

/** @param {import('./api.js').Sandboxes} answer @param {number} viewer  a uid */
export const sandboxesView = ({ sandboxes, total, fault }, viewer) =>
  card('Sandboxes', null,
    fault && h('p.rest.alarm', {}, `The ledger cannot be read: ${fault}`),
    sandboxes.length > 0
      ? table('sandboxes', ['Sandbox', 'State', 'Server', 'Created by', 'Age', 'Time left', ''],
          sandboxes.map((sandbox) => sandboxView(sandbox, sandboxes, viewer)))
      : !fault && empty('No call has a live sandbox or container.'),
    rest(sandboxes.length, total, 'first'));
