// One amount of a call over time, against its limit.
import { h } from './dom.js';
import { duration } from './format.js';

const [WIDTH, HEIGHT, TOP] = [200, 64, 1];
/** A limit further above the peak than this would flatten the curve, and is only named. */
const FARTHEST_LIMIT = 8;
/** Without it, a curve with no limit above it would look as if it had met one. */
const HEADROOM = 1.5;

/**
 * @param {string} title
 * @param {import('./api.js').Gauge} gauge
 * @param {[ms: number, value: number][]} points
 * @param {number} length  of the call, in milliseconds
 * @param {(n: number) => string} format
 */
export function chart(title, { peak, limit, owner, observed }, points, length, format) {
  const drawsLimit = limit !== null && limit <= FARTHEST_LIMIT * peak;
  const top = Math.max(1, peak, drawsLimit ? limit : HEADROOM * peak);
  const x = (/** @type {number} */ ms) => (WIDTH * Math.min(1, ms / Math.max(1, length))).toFixed(1);
  const y = (/** @type {number} */ value) => (HEIGHT - ((HEIGHT - TOP) * value) / top).toFixed(1);
  const curve = `M0 ${HEIGHT}${points.map(([ms, value]) => `L${x(ms)} ${y(value)}`).join('')}`;
  const bound = limit === null ? 'no limit' : `${owner === 'call' ? '' : `the ${owner}'s `}${observed ? 'observed ' : ''}limit ${format(limit)}`;
  const summary = `${title}: peak ${format(peak)}, ${bound}`;
  const tone = limit !== null && peak >= limit ? 'bad' : 'busy';
  return h('figure', {},
    h('figcaption', {}, h('span', {}, title), h('span', {}, peak ? `peak ${format(peak)}` : 'too little to count')),
    h('div.small', {}, drawsLimit || limit === null || !peak ? bound : `${bound}, off the chart`),
    h(`svg.chart.${tone}`, { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': summary },
      h('path.area', { d: `${curve}V${HEIGHT}Z` }),
      h('line.axis', { x1: 0, x2: WIDTH, y1: HEIGHT, y2: HEIGHT }),
      drawsLimit && h('line.limit', { x1: 0, x2: WIDTH, y1: y(limit), y2: y(limit) }),
      h('path.curve', { d: curve })),
    h('div.ends.small', {}, h('span', {}, 'start'), h('span', {}, duration(length))));
}
