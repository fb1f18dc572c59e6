import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { SLOW } from './cluster.js';
import { tunnel } from './tunnel.js';

/** The SDK's client of an address in the guest. It closes with the test. */
export async function connect(t, guest, host, port, token) {
  const client = new Client({ name: 'test', version: '1' });
  const url = new URL(`http://127.0.0.1:${await tunnel(guest, host, port)}/mcp`);
  // A connection for each request, so that a Service chooses a replica each time.
  const headers = { Connection: 'close', ...(token && { Authorization: `Bearer ${token}` }) };
  await client.connect(new StreamableHTTPClientTransport(url, { requestInit: { headers } }), SLOW);
  t.after(() => client.close());
  return (command, name = 'run_command') => client.callTool({ name, arguments: { command } }, undefined, SLOW);
}

export const FORK_BOMB = 'bomb() { bomb | bomb & wait; }; bomb';
export const MEMORY_HOG = 'workload allocate 1024';

export const tokenIn = (file) => file.match(/[0-9a-f]{64}/)[0];
