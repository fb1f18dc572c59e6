// Each tool's class, and the policy that a call of it meets.
import { h } from './dom.js';
import { isShared, limitsView } from './limits.js';
import { card, empty, pill, rest, table } from './parts.js';

/** @typedef {import('./api.js').Tool} Tool */

/** @type {Record<string, [import('./parts.js').Tone, string]>} */
const RISKS = { low: ['plain', 'Low'], medium: ['plain', 'Medium'], high: ['warn', 'High'], critical: ['bad', 'Critical'] };

/** From loose to strict. @type {[action: string, tone: import('./parts.js').Tone, name: string][]} */
const ACTIONS = [
  ['allow', 'good', 'Allowed'],
  ['require_approval', 'warn', 'Needs approval'],
  ['deny', 'bad', 'Denied'],
  ['hidden', 'plain', 'Hidden'],
];

/** @param {Tool} tool */
function actionView({ action, ceiling_action, observe }) {
  const [own, ceiling] = [action, ceiling_action].map((each) => Math.max(0, ACTIONS.findIndex(([name]) => name === each)));
  const [, tone, name] = ACTIONS[Math.max(observe ? 0 : own, ceiling)];
  const remark = ceiling > (observe ? 0 : own) ? "by the host's ceiling" : observe && own > 0 && `observing: ${ACTIONS[own][2].toLowerCase()}`;
  return h('td', {}, pill(tone, name), remark && h('div.small', {}, remark));
}

/** @param {string} line  as `forkfence check` prints it @param {string} whose */
function ruleView(line, whose) {
  const [kind, ...words] = line.split(/ +/);
  return h('div', {}, h('span.muted', {}, `${whose}${kind} `), words.join(' '));
}

/** @param {Tool} tool */
function toolView(tool) {
  // The other shared limits are the same for every tool, and stand under the table.
  const isOwnKey = (/** @type {string} */ key) => tool.binding.some((limit) => limit.name === key && !isShared(limit));
  const own = tool.binding.filter((limit) => !isShared(limit) || (limit.lowest && isOwnKey(limit.name)));
  const rules = [...tool.ceiling_rules.map((line) => ruleView(line, 'ceiling: ')), ...tool.rules.map((line) => ruleView(line, ''))];
  return h('tr', { 'data-key': tool.tool },
    h('td.name', {}, tool.tool),
    h('td', {}, tool.class, h('div.small', {}, tool.guess ? `guessed: ${tool.guess}` : 'by the policy')),
    h('td', {}, tool.risk && pill(...RISKS[tool.risk])),
    actionView(tool),
    h('td', {}, rules.length > 0 ? rules : h('span.muted', {}, 'None')),
    h('td', {}, limitsView(own)));
}

/** @param {Tool[]} tools  of one client of a session @param {string[]} sessions  that have just these tools */
function serverView(tools, sessions) {
  const [{ name, grant, uid, observe, binding }] = tools;
  const shared = binding.filter(isShared).map((limit) => ({ ...limit, lowest: false }));
  const ids = `${sessions.length > 1 ? 'sessions' : 'session'} ${sessions.join(', ')}`;
  return card(`${name} · ${grant} (uid ${uid})${observe ? ' · observing' : ''}`, h('span.small', {}, ids),
    table('tools', ['Tool', 'Class', 'Risk', 'Policy', 'Rules', 'Limits of a call'], tools.map(toolView)),
    shared.length > 0 && h('footer', {}, h('h3', {}, 'Limits that these calls share with others'), limitsView(shared)));
}

/** Sessions share a table only if all that it shows is the same for them. @param {import('./api.js').Tools} answer */
export function toolsView({ tools, left_out }) {
  /** @type {Map<string, Tool[]>} */
  const clients = new Map();
  for (const tool of tools) {
    const key = `${tool.session} ${tool.grant}`;
    clients.set(key, clients.get(key) ?? []).get(key)?.push(tool);
  }
  /** @type {Map<string, {own: Tool[], sessions: string[]}>} */
  const alike = new Map();
  for (const own of clients.values()) {
    const key = JSON.stringify(own.map((tool) => ({ ...tool, session: null })));
    alike.set(key, alike.get(key) ?? { own, sessions: [] }).get(key)?.sessions.push(own[0].session);
  }
  if (alike.size === 0) return [card('Tools', null, empty('A tool appears here once a live session has listed or called it.'))];
  return [
    ...[...alike.values()].map(({ own, sessions }) => serverView(own, sessions)),
    rest(tools.length, tools.length + left_out, 'first'),
  ];
}
