// tests/bench/server.c, and a client that only counts the bytes of a reply until it is asked for them.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Fence, Process } from '../../e2e/lib/index.js';
import { program } from './programs.js';

export const CHEAP_SERVER = [program('server')];
const NEWLINE = 10;

export class CheapSession extends Fence {
  #id = 0;
  #chunks = [];
  #waiting;

  /** Takes the options of Fence. It closes with `t`, which may be null. */
  static async open(t, options) {
    const session = new CheapSession({ server: CHEAP_SERVER, ...options });
    t?.after(() => session.close());
    await session.#ask('ping', {});
    return session;
  }

  constructor(options) {
    super(options);
    this.child = spawn(this.argv[0], this.argv.slice(1), { stdio: ['pipe', 'pipe', 'inherit'] });
    this.gate = new Process(this.child.pid);
    this.closed = once(this.child, 'close');
    this.child.on('close', () => this.#waiting?.reject(new Error(`no reply from ${this.argv.join(' ')}`)));
    this.child.stdin.on('error', () => {});
    this.child.stdout.on('data', (chunk) => {
      this.#chunks.push(chunk);
      if (chunk.at(-1) === NEWLINE) this.#waiting.resolve();
    });
  }

  #ask(method, params) {
    return new Promise((resolve, reject) => {
      [this.#waiting, this.#chunks] = [{ resolve, reject }, []];
      this.#send(method, params);
    });
  }

  #send(method, params) {
    this.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: ++this.#id, method, params })}\n`);
  }

  /** Makes calls that stay in flight. */
  pend(count) {
    for (let i = 0; i < count; i++) this.#send('tools/call', { name: 'pend', arguments: { n: 1 } });
  }

  /** Gives the round trip in microseconds. */
  async time(name, n = 1) {
    const start = performance.now();
    await this.#ask('tools/call', { name, arguments: { n } });
    return (performance.now() - start) * 1000;
  }

  /** Of the last reply. */
  get bytes() {
    return Buffer.concat(this.#chunks);
  }

  get result() {
    return JSON.parse(this.bytes).result;
  }

  /** The round trip of a call that must answer with its `n`, and nothing else. */
  async timeChecked(name, n = 1) {
    const took = await this.time(name, n);
    assert.deepEqual(this.result, { content: [{ type: 'text', text: `${n}` }] });
    return took;
  }

  /** The milliseconds that a job of `n` processes took to die, by the server's clock. */
  async timeDeath(name, n) {
    await this.time(name, n);
    const { content, isError = false } = this.result;
    assert.ok(Number(content[0].text) > 0 && isError === (name === 'breach'), JSON.stringify(content));
    return Number(content[0].text) / 1000;
  }

  close() {
    this.child.stdin.end();
    return this.closed;
  }
}

/** Runs `action` while the probe is loaded for an idle session. */
export async function besideFence(action) {
  const session = await CheapSession.open(null);
  try {
    return await action();
  } finally {
    await session.close();
  }
}
