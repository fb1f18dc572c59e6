// Each tool's class, and the policy that a call of it meets.
import { h } from './dom.js';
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
  const rules = [...tool.ceiling_rules.map((line) => ruleView(line, 'ceiling: ')), ...tool.rules.map((line) => ruleView(line, ''))];
  return h('tr', { 'data-key': tool.tool },
    h('td.name', {}, tool.tool),
    h('td', {}, tool.class, h('div.small', {}, tool.guess ? `guessed: ${tool.guess}` : 'by the policy')),
    h('td', {}, tool.risk && pill(...RISKS[tool.risk])),
    actionView(tool),
    h('td', {}, rules.length > 0 ? rules : h('span.muted', {}, 'None')),
    h('td', {}, Object.entries(tool.limits).map(([name, value]) => h('div', {}, h('span.muted', {}, `${name} `), value))));
}

/** Sessions that are alike share a table. @param {import('./api.js').Tools} answer */
export function toolsView({ tools, left_out }) {
  /** @type {Map<string, Map<string, Tool>>} */
  const servers = new Map();
  for (const tool of tools) {
    const title = `${tool.name} · ${tool.grant} (uid ${tool.uid})${tool.observe ? ' · observing' : ''}`;
    servers.set(title, servers.get(title) ?? new Map()).get(title)?.set(JSON.stringify(tool), tool);
  }
  if (servers.size === 0) return [card('Tools', null, empty('A tool appears here once a live session has listed or called it.'))];
  const headings = ['Tool', 'Class', 'Risk', 'Policy', 'Rules', 'Limits of a call'];
  return [
    ...[...servers].map(([title, own]) => card(title, null, table('tools', headings, [...own.values()].map(toolView)))),
    rest(tools.length, tools.length + left_out, 'first'),
  ];
}
