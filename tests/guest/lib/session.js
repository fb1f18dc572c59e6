// A session of the official MCP client on the host with a gate in a guest.
import { createInterface } from 'node:readline';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { waitFor } from '../../e2e/lib/index.js';

const PATIENCE = { timeout: 120_000 };

class CommandTransport {
  constructor(command) {
    this.command = command;
  }

  async start() {
    createInterface({ input: this.command.stdout })
      .on('line', (line) => this.onmessage(JSON.parse(line)))
      .on('close', () => this.onclose());
  }

  async send(message) {
    this.command.stdin.write(`${JSON.stringify(message)}\n`);
  }

  async close() {
    this.command.stdin.end();
  }
}

export class GuestSession {
  /**
   * The session closes with the test `t`, which may be null.
   * @param policy  an object
   * @param flags   more options for `forkfence run`
   * @param audit   false for no audit log
   * @param prefix  the words before `forkfence`, such as an unshare
   */
  static async open(t, guest, { policy, flags = [], audit = true, prefix = [], server = ['shell-server'], uid, env } = {}) {
    const session = new GuestSession();
    session.guest = guest;
    session.directory = (await guest.output('chmod 755 "${made:=$(mktemp -d)}"; echo "$made"', { uid })).trim();
    if (policy) await guest.write(session.path('policy.json'), JSON.stringify({ version: '1', ...policy }), { uid });
    const options = [
      ...(policy ? ['--policy', session.path('policy.json')] : []),
      ...(audit ? ['--audit', session.path('audit.jsonl')] : []),
      ...flags,
    ];
    session.gate = guest.spawn([...prefix, 'forkfence', 'run', ...options, '--', ...server], { uid, env });
    session.client = new Client({ name: 'forkfence-tests', version: '1' });
    t?.after(() => session.close());
    await session.#explained('a session', session.client.connect(new CommandTransport(session.gate), PATIENCE));
    return session;
  }

  async #explained(what, promise) {
    try {
      return await this.guest.within(what, promise, PATIENCE.timeout);
    } catch (cause) {
      throw new Error(`${what} failed; the gate said:\n${this.gate.output.stderr}`, { cause });
    }
  }

  /** A file in the session's own directory. */
  path(name) {
    return `${this.directory}/${name}`;
  }

  /** A call of tests/fixtures/shell-server.c. */
  run(command, tool = 'run_command') {
    return this.call(tool, { command });
  }

  call(name, args = {}) {
    const what = `${name} ${JSON.stringify(args)}`;
    return this.#explained(what, this.client.callTool({ name, arguments: args }, undefined, PATIENCE));
  }

  /** The audit events of one kind so far. */
  async events(kind) {
    const lines = (await this.guest.output(['cat', this.path('audit.jsonl')])).split('\n').slice(0, -1);
    return lines.map((line) => JSON.parse(line)).filter(({ event }) => event === kind);
  }

  /** Waits for the first such event. */
  event(kind) {
    return waitFor(`${kind} in the audit log`, async () => (await this.events(kind))[0], 60_000);
  }

  /** Gives `{status, signal}` of the gate. */
  async close() {
    await this.client.close();
    return this.guest.within('the gate to exit', this.gate.exited);
  }
}
