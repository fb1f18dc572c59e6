// Stands in for a daemon, so that a test decides what a gate is told, and when. It fences nothing.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { Scratch } from './scratch.js';
import { waitFor } from './wait.js';

const OPENED = { op: 'opened', session: 'scripted', mechanism: 'none', full_ledger: true };
const ANSWERS = {
  open: OPENED,
  resume: OPENED,
  enrol: { op: 'enrolled' },
  remote: { op: 'enrolled' },
  ready: { op: 'ready' },
  end: { op: 'fate' },
  hold: { op: 'held', approval: { op: 'approval', id: 'scripted' } },
  leave: { op: 'left' },
  close: { op: 'closed' },
};

export const waitText = (tool) => `forkfence: ${tool} waits for "room".`;

export class ScriptedDaemon {
  /** Every message from a gate. */
  heard = [];
  /** The tools for which there is no room. */
  full = new Set();
  /** The ops, or for `admit` the tools, that the test answers by itself. */
  unanswered = new Set();
  socket = new Scratch().path('socket');
  #peers = new Map();

  /** Starts one that has no room for these tools. It does not keep the test running. */
  static async open(...full) {
    const daemon = new ScriptedDaemon();
    const server = createServer((peer) => daemon.#serve(peer)).listen(daemon.socket).unref();
    daemon.full = new Set(full);
    await once(server, 'listening');
    return daemon;
  }

  #serve(peer) {
    peer.on('error', () => {});
    createInterface({ input: peer }).on('error', () => {}).on('line', (line) => {
      const message = JSON.parse(line);
      this.heard.push(message);
      this.#peers.set(message, peer);
      if (this.unanswered.has(message.op === 'admit' ? message.tool : message.op)) return;
      if (message.op === 'admit') this.decide(message);
      else if (ANSWERS[message.op]) this.tell(message, { n: message.n, ...ANSWERS[message.op] });
    });
  }

  /** Writes to the gate that sent `heard`, all at once. */
  tell(heard, ...messages) {
    this.#peers.get(heard).write(messages.map((message) => `${JSON.stringify(message)}\n`).join(''));
  }

  hangUp(heard) {
    this.#peers.get(heard).destroy();
  }

  decide(admit) {
    const waits = admit.can_wait && this.full.has(admit.tool);
    this.tell(admit, { op: 'verdict', n: admit.n, allow: !waits, ...(waits && { wait: waitText(admit.tool) }) });
  }

  /** Makes room for a tool, and tells each of its calls. */
  makeRoom(tool) {
    this.full.delete(tool);
    for (const admit of this.all('admit', { tool })) this.tell(admit, { op: 'room', n: admit.n });
  }

  all(op, members = {}) {
    return this.heard.filter((message) => Object.entries({ op, ...members }).every(([name, value]) => message[name] === value));
  }

  /** Waits for such a message, or for the one after `skipped` of them. */
  hears(op, members, skipped = 0) {
    return waitFor(`${op} ${JSON.stringify(members)}`, () => this.all(op, members)[skipped]);
  }
}
