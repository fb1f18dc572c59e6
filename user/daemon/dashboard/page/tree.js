// The processes of a call, as a tree.
import { h } from './dom.js';
import { bytes, count } from './format.js';

/** @typedef {import('./api.js').Process} Process */

const DEEPEST = 12;
const FEWEST_FOLDED = 3;

/** @param {Process} process */
function fate({ status, signal }) {
  if (status === undefined) return 'running';
  return signal ? (signal === 9 ? 'killed' : `signal ${signal}`) : `exit ${status}`;
}

/** @param {Process} process */
function commandView({ command }) {
  if (command) return h('code', { title: command }, command);
  return h('span.muted', {}, command === null ? 'command line not known' : 'forked, with no exec');
}

/** @param {Process[]} alike  processes that share a line @param {Element | false} children */
function processView(alike, children) {
  const [first] = alike;
  const memory = alike.reduce((sum, each) => sum + (each.memory_bytes ?? 0), 0);
  const pids = alike.map(({ pid }) => pid).join(', ');
  return h('li', { 'data-key': first.pid },
    h('div.process', {},
      h('span.muted', { title: `pid ${pids}` }, alike.length > 1 ? `${count(alike.length)} ×` : first.pid),
      commandView(first),
      h(first.signal ? 'span.alarm' : 'span.muted', {}, memory > 0 && `${bytes(memory)} · `, fate(first))),
    children);
}

/** Siblings that differ only in their pids share a line, with all their children under it. @param {Process[]} processes */
export function treeView(processes) {
  const byPid = new Map(processes.map((process) => [process.pid, process]));
  /** @type {Map<Process | undefined, Process[]>} */
  const families = new Map();
  for (const process of [...processes].sort((a, b) => a.pid - b.pid)) {
    const parent = byPid.get(process.ppid);
    families.set(parent, families.get(parent) ?? []).get(parent)?.push(process);
  }

  /** @param {(Process | undefined)[]} parents @param {number} depth @returns {Element[]} */
  function lines(parents, depth) {
    /** @type {Map<string, Process[]>} */
    const groups = new Map();
    for (const child of parents.flatMap((parent) => families.get(parent) ?? [])) {
      const likeness = JSON.stringify([fate(child), child.command, families.has(child)]);
      groups.set(likeness, groups.get(likeness) ?? []).get(likeness)?.push(child);
    }
    return [...groups.values()]
      .flatMap((group) => (group.length < FEWEST_FOLDED ? group.map((one) => [one]) : [group]))
      .flatMap((alike) => {
        const below = lines(alike, depth + 1);
        if (depth >= DEEPEST) return [processView(alike, false), ...below];
        return [processView(alike, below.length > 0 && h('ul', {}, below))];
      });
  }
  return h('ul.tree', {}, lines([undefined], 0));
}
