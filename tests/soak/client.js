// A pipelining client that keeps nothing of a call once it is answered.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { Fence, Process } from '../e2e/lib/index.js';

export class Client extends Fence {
  #waiting = new Map();
  #cancelled = new Set();
  #lastId = 0;
  /** Replies to no request. */
  strays = [];

  constructor(options) {
    super(options);
    const [program, ...args] = this.argv;
    this.child = spawn(program, args, { env: this.env });
    this.gate = new Process(this.child.pid);
    this.child.stdin.on('error', () => {});
    this.child.stderr.on('data', (data) => (this.stderr += data));
    createInterface({ input: this.child.stdout }).on('line', (line) => this.#hear(line));
    /** Gives `{status, signal}` of the gate. */
    this.exited = new Promise((resolve) => this.child.on('exit', (status, signal) => resolve({ status, signal })));
    this.closed = new Promise((resolve) => this.child.on('close', resolve));
  }

  #hear(line) {
    if (this.killed) return;
    const reply = JSON.parse(line);
    if (!this.#settle(reply.id, reply) && !this.#cancelled.delete(reply.id)) this.strays.push(line);
  }

  #settle(id, reply) {
    this.#waiting.get(id)?.(reply);
    return this.#waiting.delete(id);
  }

  #send(message) {
    const { stdin } = this.child;
    if (!stdin.writableCorked) {
      stdin.cork();
      setImmediate(() => stdin.uncork());
    }
    stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  }

  /** `reply` gives undefined if the request is cancelled or the gate is killed. */
  request(method, params) {
    const id = ++this.#lastId;
    this.#send({ id, method, params });
    return { id, reply: new Promise((resolve) => this.#waiting.set(id, resolve)) };
  }

  cancel(requestId) {
    if (!this.#settle(requestId)) return;
    this.#cancelled.add(requestId);
    this.#send({ method: 'notifications/cancelled', params: { requestId } });
  }

  kill() {
    this.killed = true;
    this.gate.kill();
    for (const id of this.#waiting.keys()) this.#settle(id);
  }

  get unanswered() {
    return [...this.#waiting.keys()];
  }
}
