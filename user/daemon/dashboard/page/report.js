// The sums of a period, for each user, server or tool, and over time.
import { getReport, reusing } from './api.js';
import { h } from './dom.js';
import { bytes, count, dateTime, day, duration, several } from './format.js';
import { gapView } from './history.js';
import { card, chosen, empty, linkTo, rest, table, orUnknown } from './parts.js';

/** @typedef {import('./api.js').Report} Report */
/** @typedef {import('./api.js').Sums} Sums */

const HOUR = 3_600_000;
const MOST_GROUPS = 200;
const HEIGHT = 64;

/** @type {Record<string, {name: string, days: number, step: number}>} */
const PERIODS = {
  '1d': { name: '24 hours', days: 1, step: HOUR },
  '7d': { name: '7 days', days: 7, step: 6 * HOUR },
  '30d': { name: '30 days', days: 30, step: 24 * HOUR },
  '90d': { name: '90 days', days: 90, step: 24 * HOUR },
};
/** @type {Record<string, string>} */
const GROUPINGS = { user: 'User', server: 'Server', tool: 'Tool' };

/** @type {[key: keyof Sums, title: string, format: (n: number) => string, tone: import('./parts.js').Tone][]} */
const FIGURES = [
  ['calls', 'Calls', count, 'busy'],
  ['denied', 'Denied', count, 'warn'],
  ['stopped', 'Stopped', count, 'bad'],
  ['cpu_ms', 'CPU time', duration, 'busy'],
  ['peak_processes', 'Peak processes', count, 'busy'],
  ['peak_memory_bytes', 'Peak memory', bytes, 'busy'],
  ['disk_write_bytes', 'Written', bytes, 'busy'],
  ['sandbox_ms', 'Sandbox time', duration, 'busy'],
];

const askReport = reusing(getReport, 30_000);

/** A period begins on the hour, or at midnight if it has several days, and its last step is the present one. @param {number} days */
function startOf(days) {
  const start = new Date();
  if (days === 1) return start.setHours(start.getHours() - 23, 0, 0, 0);
  start.setDate(start.getDate() - days + 1);
  return start.setHours(0, 0, 0, 0);
}

/** @param {Report} report @param {typeof FIGURES[number]} figure */
function plotView({ steps = [], step_ms = 0, total, since }, [key, title, format, tone]) {
  const start = Date.parse(since);
  const highest = Math.max(0, ...steps.map((step) => step[key]));
  const sum = total[key] ? format(total[key]) : '0';
  const bars = steps.map((step, i) => {
    const height = step[key] && Math.max(1, (HEIGHT * step[key]) / highest);
    return h('rect', { x: i + 0.1, width: 0.8, y: HEIGHT - height, height },
      h('title', {}, `From ${dateTime(start + i * step_ms)}: ${format(step[key])}`));
  });
  return h('figure', {},
    h('figcaption', {}, h('span', {}, title), h('span', {}, sum)),
    h('div.small', {}, !highest ? 'None' : key.startsWith('peak_') ? 'Of any one call' : `At most ${format(highest)} in ${duration(step_ms)}`),
    h(`svg.chart.${tone}`, { viewBox: `0 0 ${steps.length} ${HEIGHT}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}: ${sum}` },
      h('line.axis', { x1: 0, x2: steps.length, y1: HEIGHT, y2: HEIGHT }), bars),
    h('div.ends.small', {}, h('span', {}, step_ms === HOUR ? dateTime(start) : day(start)), h('span', {}, 'now')));
}

/** @param {Report['groups'][number]} group @param {string} by */
function groupView(group, by) {
  const link = group.name && linkTo({ [by]: group.name, after: '' });
  const name = group.name === null ? 'All others' : orUnknown(group.name);
  return h('tr', { 'data-key': name, 'data-link': link || null },
    h('td', {}, h(link ? 'a.line.name' : 'span.muted', { href: link || null, title: name }, name)),
    FIGURES.map(([key, , format]) => (group[key] ? h('td', {}, format(group[key])) : h('td.muted', {}, '–'))));
}

/** @param {string} label @param {string} choice @param {string} current @param {[value: string, name: string][]} options */
const tabsView = (label, choice, current, options) =>
  h('nav.filters', { 'aria-label': label, 'data-key': choice },
    options.map(([value, name]) => h('a', { href: linkTo({ [choice]: value }), 'aria-current': value === current && 'true' }, name)));

/** @param {Report} report */
function coverageView({ since, until, begins, open_sandboxes }) {
  return h('p.rest', {},
    `Calls that ended from ${dateTime(Date.parse(since))} to ${dateTime(Date.parse(until))}. `,
    begins && begins > since && `The history begins only on ${dateTime(Date.parse(begins))}. `,
    open_sandboxes > 0 && `${several(open_sandboxes, 'sandbox has', 'sandboxes have')} no destroy on record, and their time counts until now.`);
}

export async function loadReport() {
  const period = Object.hasOwn(PERIODS, chosen('period')) ? chosen('period') : '7d';
  const by = Object.hasOwn(GROUPINGS, chosen('by')) ? chosen('by') : 'user';
  const filters = Object.keys(GROUPINGS).filter(chosen);
  const { days, step } = PERIODS[period];
  const report = await askReport({
    ...Object.fromEntries(filters.map((name) => [name, chosen(name)])), by, since: String(startOf(days)), step: String(step),
  });
  const chips = filters.map((name) => h('a.chip', { href: linkTo({ [name]: '', after: '' }), 'data-key': name }, `Only ${name} ${chosen(name)} ×`));
  const groups = report.groups.slice(0, MOST_GROUPS);
  return [
    card('Report', h('div.choices', {}, h('nav.filters', {}, chips),
      tabsView('Period', 'period', period, Object.entries(PERIODS).map(([value, { name }]) => [value, name]))),
      gapView(report),
      h('div.plots', {}, FIGURES.map((figure) => plotView(report, figure))),
      coverageView(report)),
    card('Sums', tabsView('Rows', 'by', by, Object.entries(GROUPINGS).map(([value]) => [value, `By ${value}`])),
      groups.length > 0
        ? table('sums', [GROUPINGS[by], ...FIGURES.map(([, title]) => title)], groups.map((group) => groupView(group, by)))
        : empty('No call ended in this period.'),
      rest(groups.length, report.groups.length, 'busiest')),
  ];
}
