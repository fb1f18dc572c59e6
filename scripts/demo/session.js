// A fenced session of the demo's own client and server. The tests' sessions would need all of the tests' packages.
import { createRequire } from 'node:module';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { Fence } from '../../tests/e2e/lib/fence.js';
import { Process } from '../../tests/e2e/lib/process.js';

const SERVER = [process.execPath, createRequire(import.meta.url).resolve('mcp-server-commands/build/index.js')];

export class DemoSession extends Fence {
  constructor(policy) {
    super({ policy, server: SERVER });
    this.client = new Client({ name: 'forkfence-demo', version: '1' });
  }

  async connect() {
    const [command, ...args] = this.argv;
    const transport = new StdioClientTransport({ command, args, env: this.env, stderr: 'pipe' });
    transport.stderr.on('data', (data) => (this.stderr += data));
    await this.client.connect(transport);
    this.gate = new Process(transport.pid);
  }

  run(command) {
    return this.client.callTool({ name: 'run_command', arguments: { command } });
  }

  async close() {
    await this.client.close();
    await this.gate?.gone();
  }
}
