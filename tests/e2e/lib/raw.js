// A session at the level of lines, for what no client would send or do.
import { spawn } from 'node:child_process';
import { Fence } from './fence.js';
import { ROOT } from './paths.js';
import { Process } from './process.js';
import { waitFor } from './wait.js';

function parseOrSkip(line) {
  try {
    return [JSON.parse(line)].flat();
  } catch {
    return [];
  }
}

export class RawSession extends Fence {
  /** Every line of output as it came, and those that are JSON, parsed. */
  lines = [];
  messages = [];
  #lastId = 0;
  #taken = 0;

  /**
   * Takes the options of Fence, and sends no handshake. It closes with the test `t`, which may be null.
   * With `detached` the gate starts in a process group of its own, and `launcher` has words to put before it.
   */
  static open(t, options) {
    const session = new RawSession(options);
    t?.after(() => session.close());
    return session;
  }

  constructor(options) {
    super(options);
    const [program, ...args] = [...(options?.launcher ?? []), ...this.argv];
    let partial = '';
    this.child = spawn(program, args, { env: this.env, cwd: ROOT, detached: options?.detached });
    this.gate = new Process(this.child.pid);
    this.child.stdin.on('error', () => {});
    this.child.stderr.on('data', (data) => (this.stderr += data));
    this.child.stdout.setEncoding('utf8').on('data', (text) => {
      const lines = text.split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop();
      for (const line of lines) {
        this.lines.push(line);
        this.messages.push(...parseOrSkip(line));
      }
    });
    /** Gives `{status, signal}` of the gate. */
    this.exited = new Promise((resolve) => this.child.on('exit', (status, signal) => resolve({ status, signal })));
  }

  write(bytes) {
    return this.child.stdin.write(bytes);
  }

  /** Sends one line: a string as it is, or an object as a JSON-RPC message. */
  send(message) {
    this.write(`${typeof message === 'string' ? message : JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  }

  /** The next line that this method has not yet returned. */
  async nextLine() {
    await waitFor('a line of output', () => this.lines.length > this.#taken, 20_000);
    return this.lines[this.#taken++];
  }

  reply(id) {
    const find = () => this.messages.find((message) => message?.id === id && !message.method);
    return waitFor(`the reply to ${id}`, find, 20_000);
  }

  request(method, params) {
    const id = ++this.#lastId;
    this.send({ id, method, params });
    return this.reply(id);
  }

  async initialize() {
    const clientInfo = { name: 'forkfence-tests', version: '1' };
    const reply = await this.request('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo });
    this.send({ method: 'notifications/initialized' });
    return reply;
  }

  async call(name, args = {}) {
    return (await this.request('tools/call', { name, arguments: args })).result;
  }

  /** Signals the whole process group of a `detached` session. */
  signalGroup(signal) {
    if (this.gate.alive) process.kill(-this.gate.pid, signal);
  }

  async close() {
    this.child.stdin.end();
    try {
      await this.gate.gone(10_000);
    } finally {
      this.gate.kill();
    }
    return this.exited;
  }
}
