// The limits that hold for a call, and whose each one is.
import { h } from './dom.js';

/** @typedef {import('./api.js').Limit} Limit */

/** Whether other calls use up the limit too. @param {Limit} limit */
export const isShared = ({ owner }) => owner !== 'call' && owner !== 'sandbox';

/** @param {Limit} limit */
function whose({ owner, kind, ceiling, observed }) {
  const notes = [ceiling && 'by the ceiling', observed && 'only observed'].filter(Boolean).join(', ');
  return `${kind ? `for ${kind} sandboxes` : `for the ${owner}`}${notes && ` (${notes})`}`;
}

/** A line for each key. Where it has several limits, the lowest comes first. @param {Limit[]} limits */
export function limitsView(limits) {
  const keys = [...new Set(limits.map(({ name }) => name))];
  return h('dl.limits', {}, keys.flatMap((key) => {
    const all = limits.filter(({ name }) => name === key).sort((a, b) => Number(b.lowest ?? 0) - Number(a.lowest ?? 0));
    const hasLowest = all.some(({ lowest }) => lowest);
    return [
      h('dt', {}, key),
      h('dd', {}, all.map((limit) =>
        h(hasLowest && !limit.lowest ? 'div.muted' : 'div', {}, limit.value, ' ', h('span.muted', {}, whose(limit))))),
    ];
  }));
}
