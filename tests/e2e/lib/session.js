// A session through the official MCP client.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { Fence } from './fence.js';
import { COMMANDS_SERVER, ROOT } from './paths.js';
import { Process } from './process.js';

export class Session extends Fence {
  /** Takes the options of Fence. The session closes with the test `t`, which may be null. */
  static async open(t, options) {
    const session = new Session(options);
    t?.after(() => session.close());
    await session.connect();
    return session;
  }

  /** The same, with mcp-server-commands as the server. */
  static shell(t, options) {
    return Session.open(t, { server: COMMANDS_SERVER, ...options });
  }

  async connect() {
    const [command, ...args] = this.argv;
    const transport = new StdioClientTransport({ command, args, env: this.env, cwd: ROOT, stderr: 'pipe' });
    transport.stderr.on('data', (data) => (this.stderr += data));
    this.client = new Client({ name: 'forkfence-tests', version: '1' });
    try {
      await this.client.connect(transport, { timeout: 20_000 });
    } catch (cause) {
      throw new Error(`no session with ${this.argv.join(' ')}\n${this.stderr}`, { cause });
    }
    this.gate = new Process(transport.pid);
  }

  call(name, args = {}, options = {}) {
    return this.client.callTool({ name, arguments: args }, undefined, { timeout: 30_000, ...options });
  }

  /** A call of mcp-server-commands. */
  run(command, options) {
    return this.call('run_command', { command }, options);
  }

  /** A call of the fixture server whose processes show none of its arguments. */
  steps(tool, steps, args = {}, options = {}) {
    return this.call(tool, { sealed: Buffer.from(JSON.stringify(steps)).toString('base64'), ...args }, options);
  }

  async close() {
    await this.client?.close();
    await this.gate?.gone();
  }
}

/** The options for a session whose every call has these resources. */
export const callLimits = (call) => ({ policy: { resources: { call } } });
