// Asks the daemon each second while the page is visible, and shows what the address chooses.
import { isAsking, press } from './actions.js';
import { Refusal, getCall, getOverview, getSandboxes, getTools, logIn, reusing } from './api.js';
import { approvalsView } from './approvals.js';
import { callView } from './call.js';
import { changeSafely, holdAllButtons } from './clicks.js';
import { h, update } from './dom.js';
import { faultView, loadEarlierCalls, loadHistory, noHistoryView, pastCallView } from './history.js';
import { callsView, denialsView, sessionsView, totalsView, waitingView } from './overview.js';
import { chosen, linkTo } from './parts.js';
import { loadReport } from './report.js';
import { sandboxesView } from './sandboxes.js';
import { toolsView } from './tools.js';

/** @typedef {import('./api.js').Overview} Overview */
/** @typedef {import('./dom.js').Child} Child */

const PERIOD = 1000;

const askCall = reusing(getCall, 0);

/** The call that the address chooses, or null if it chooses none. */
async function loadPanel() {
  if (!chosen('call')) return null;
  return askCall({ id: chosen('call') }).then((call) => (call && 'is_past' in call ? pastCallView(call) : callView(call)), faultView('Call'));
}

/** @param {Promise<Overview>} asked */
async function loadCalls(asked) {
  const [overview, earlier, panel] = await Promise.all([asked, asked.then(loadEarlierCalls), loadPanel()]);
  return h('div.columns', {},
    h('div.stack', {}, callsView(overview, Boolean(earlier)), earlier),
    h('aside', {}, panel ?? [sessionsView(overview), denialsView(overview)]));
}

/** @param {Promise<Overview>} asked */
async function loadSearch(asked) {
  if (!(await asked).has_history) return noHistoryView('History');
  const [found, panel] = await Promise.all([loadHistory().catch(faultView('History')), loadPanel()]);
  return h(panel ? 'div.columns' : 'div.stack', {}, found, panel && h('aside', {}, panel));
}

/** By the `view` of the address. @type {Record<string, {name: string, load: (asked: Promise<Overview>) => Promise<Child | Child[]>}>} */
const VIEWS = {
  '': { name: 'Calls', load: loadCalls },
  history: { name: 'History', load: loadSearch },
  report: { name: 'Report', load: async (asked) => ((await asked).has_history ? loadReport().catch(faultView('Report')) : noHistoryView('Report')) },
  tools: { name: 'Tools', load: async () => toolsView(await getTools()) },
  sandboxes: { name: 'Sandboxes', load: async (asked) => sandboxesView(await getSandboxes(), (await asked).uid) },
};

const root = h('div');
document.body.prepend(root);

let timer = 0;
let round = 0;
let mayControl = false;
/** The address that the page shows. It changes only once the daemon has answered. */
let shownAddress = '';

const brand = () => h('span.brand', {}, h('img', { src: 'icon.svg', alt: '' }), 'forkfence');

/** @param {Overview} overview */
const barView = (overview) =>
  h('header.bar', {},
    brand(),
    h('nav', { 'aria-label': 'Views' }, Object.entries(VIEWS).map(([view, { name }]) =>
      h('a', { href: linkTo({ view }), 'aria-current': chosen('view') === view && 'page' }, name))),
    totalsView(overview),
    h('span.muted', { title: `forkfence ${overview.version}` }, overview.uid === 0 ? 'All users' : `uid ${overview.uid}`));

/** @param {...Child} children */
function show(...children) {
  const isNew = shownAddress !== location.hash;
  shownAddress = location.hash;
  changeSafely(() => {
    update(root, h('div', {}, ...children));
    // A field shows what the address says, unless the person is typing in it.
    for (const field of /** @type {NodeListOf<HTMLInputElement>} */ (root.querySelectorAll('[data-choice]')))
      if (field !== document.activeElement || field.nodeName === 'SELECT' && isNew) field.value = chosen(field.dataset.choice ?? '');
    // The calls that await approval may fill the screen above a call that has just been opened.
    const panel = isNew && root.querySelector('.call');
    if (panel && panel.getBoundingClientRect().top > innerHeight / 2) panel.scrollIntoView({ block: 'nearest' });
  });
  // On a narrow screen, a call's panel may have covered some of them.
  if (isNew) holdAllButtons();
}

/** @param {string} cause */
function showLocked(cause) {
  document.title = 'forkfence';
  show(h('main.card.locked', { 'data-key': 'locked' },
    brand(),
    h('p', {}, cause && `Sorry, ${cause}. `, 'For a link that opens this page, run this in a terminal outside the fence:'),
    h('pre', {}, 'forkfence dashboard')));
}

/** What is shown stays, and is marked as old. @param {unknown} error */
function showFault(error) {
  const cause = error instanceof Refusal ? `: ${error.message}` : '';
  changeSafely(() => {
    root.querySelector('.offline')?.remove();
    root.prepend(h('p.offline', { role: 'alert' }, `The daemon does not answer${cause}. Trying again.`));
  });
}

async function refresh() {
  const own = ++round;
  clearTimeout(timer);
  try {
    const asked = getOverview(chosen('show'), chosen('session'));
    const { load } = VIEWS[Object.hasOwn(VIEWS, chosen('view')) ? chosen('view') : ''];
    const [overview, view] = await Promise.all([asked, load(asked)]);
    if (own !== round) return;
    const { approvals } = overview.totals;
    document.title = approvals ? `(${approvals}) forkfence` : 'forkfence';
    mayControl = overview.may_control;
    show(barView(overview), h('main', {}, approvalsView(overview), waitingView(overview), view));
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
  await refresh();
}

document.addEventListener('click', ({ target }) => {
  if (!(target instanceof Element) || target.closest('a')) return;
  const link = target.closest('[data-link]')?.getAttribute('data-link');
  if (target instanceof HTMLButtonElement) void press(target, mayControl).then(refresh);
  else if (link && getSelection()?.isCollapsed) location.hash = link;
});
document.addEventListener('change', ({ target }) => {
  const { dataset, value } = /** @type {HTMLInputElement} */ (target);
  if (dataset.choice) location.hash = linkTo({ [dataset.choice]: value.trim(), after: '' });
});
document.addEventListener('keydown', ({ key }) => {
  if (key === 'Escape' && chosen('call') && !isAsking()) location.hash = linkTo({ call: '' });
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());
window.addEventListener('hashchange', arrive);
await arrive();
