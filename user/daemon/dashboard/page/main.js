// Asks the daemon each second while the page is visible, and shows what the address chooses.
import { Refusal, decide, getCall, getOverview, getSandboxes, getTools, logIn } from './api.js';
import { approvalsView } from './approvals.js';
import { callView } from './call.js';
import { h, update } from './dom.js';
import { callsView, denialsView, sessionsView, totalsView, waitingView } from './overview.js';
import { chosen, linkTo } from './parts.js';
import { sandboxesView } from './sandboxes.js';
import { toolsView } from './tools.js';

/** @typedef {import('./api.js').Overview} Overview */
/** @typedef {import('./dom.js').Child} Child */

const PERIOD = 1000;
const VIEWS = { '': 'Calls', tools: 'Tools', sandboxes: 'Sandboxes' };

let timer = 0;
let round = 0;
/** Why the last approval or denial failed. */
let complaint = '';

const brand = () => h('span.brand', {}, h('img', { src: 'icon.svg', alt: '' }), 'forkfence');

/** @param {Overview} overview */
const barView = (overview) =>
  h('header.bar', {},
    brand(),
    h('nav', { 'aria-label': 'Views' }, Object.entries(VIEWS).map(([view, name]) =>
      h('a', { href: linkTo({ view }), 'aria-current': chosen('view') === view && 'page' }, name))),
    totalsView(overview),
    h('span.muted', { title: `forkfence ${overview.version}` }, overview.uid === 0 ? 'All users' : `uid ${overview.uid}`));

/** @param {Promise<Overview>} asked @returns {Promise<Child | Child[]>} */
async function chosenView(asked) {
  if (chosen('view') === 'tools') return toolsView(await getTools());
  if (chosen('view') === 'sandboxes') return sandboxesView(await getSandboxes());
  const [overview, call] = await Promise.all([asked, chosen('call') ? getCall(chosen('call')) : undefined]);
  const aside = call === undefined ? [sessionsView(overview), denialsView(overview)] : callView(call);
  return h('div.columns', {}, callsView(overview), h('aside', {}, aside));
}

/** @param {string} cause */
function showLocked(cause) {
  document.title = 'forkfence';
  update(document.body, h('div', {}, h('main.card.locked', { 'data-key': 'locked' },
    brand(),
    h('p', {}, cause && `Sorry, ${cause}. `, 'For a link that opens this page, run this in a terminal outside the fence:'),
    h('pre', {}, 'forkfence dashboard'))));
}

/** What is shown stays, and is marked as old. @param {unknown} error */
function showFault(error) {
  const cause = error instanceof Refusal ? `: ${error.message}` : '';
  document.querySelector('.offline')?.remove();
  document.body.prepend(h('p.offline', { role: 'alert' }, `The daemon does not answer${cause}. Trying again.`));
}

async function refresh() {
  const own = ++round;
  clearTimeout(timer);
  try {
    const asked = getOverview(chosen('show'), chosen('session'));
    const [overview, view] = await Promise.all([asked, chosenView(asked)]);
    if (own !== round) return;
    const { approvals } = overview.totals;
    document.title = approvals ? `(${approvals}) forkfence` : 'forkfence';
    update(document.body, h('div', {},
      barView(overview),
      h('main', {}, approvalsView(overview), complaint && h('p.verdict.bad', { role: 'alert' }, complaint),
        waitingView(overview), view)));
  } catch (error) {
    if (own !== round) return;
    if (error instanceof Refusal && error.status === 401) return showLocked(error.message);
    showFault(error);
  }
  if (!document.hidden) timer = setTimeout(refresh, PERIOD);
}

async function arrive() {
  const ticket = chosen('ticket');
  if (ticket) {
    history.replaceState(null, '', linkTo({ ticket: '' }));
    try {
      await logIn(ticket);
    } catch (error) {
      if (!sessionStorage.getItem('token'))
        return showLocked(error instanceof Refusal ? error.message : 'the daemon does not answer');
    }
  }
  complaint = '';
  await refresh();
}

/** @param {HTMLButtonElement} button @param {Element} approval */
async function rule(button, approval) {
  button.disabled = true;
  const reason = approval.querySelector('input')?.value ?? '';
  try {
    await decide(approval.getAttribute('data-approval') ?? '', button.value === 'approve', reason);
    complaint = '';
  } catch (error) {
    complaint = error instanceof Refusal ? `Nothing was decided: ${error.message}.` : 'The daemon did not confirm that.';
  }
  await refresh();
}

document.addEventListener('click', ({ target }) => {
  if (!(target instanceof Element) || target.closest('a')) return;
  const approval = target.closest('[data-approval]');
  const link = target.closest('[data-link]')?.getAttribute('data-link');
  if (approval && target instanceof HTMLButtonElement) void rule(target, approval);
  else if (link && getSelection()?.isCollapsed) location.hash = link;
});
document.addEventListener('keydown', ({ key }) => {
  if (key === 'Escape' && chosen('call')) location.hash = linkTo({ call: '' });
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());
window.addEventListener('hashchange', arrive);
await arrive();
