// `forkfence proxy` on loopback, and clients for it.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { Client as ModernClient, StreamableHTTPClientTransport as ModernTransport } from '@modelcontextprotocol/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { Fence } from './fence.js';
import { FORKFENCE, ROOT } from './paths.js';
import { Process } from './process.js';
import { waitFor } from './wait.js';

const CLIENT = { name: 'forkfence-tests', version: '1' };
export const LEGACY_VERSION = '2025-11-25';
export const MODERN_VERSION = '2026-07-28';
export const INITIALIZE = {
  id: 0, method: 'initialize', params: { protocolVersion: LEGACY_VERSION, capabilities: {}, clientInfo: CLIENT },
};

export const bearer = (token) => (token ? { Authorization: `Bearer ${token}` } : {});

/** A response whose head has come. */
class Answer {
  text = '';

  constructor(response) {
    this.response = response;
    this.status = response.statusCode;
    this.headers = response.headers;
    this.ended = new Promise((resolve) => response.on('error', () => {}).on('close', () => resolve(this)));
    response.setEncoding('utf8').on('data', (text) => (this.text += text));
  }

  /** The SSE events so far, as `{id, data}`. */
  get events() {
    const field = (block, name) => block.match(new RegExp(`^${name}: (.*)$`, 'm'))?.[1];
    return this.text.split('\n\n').slice(0, -1).map((block) => ({ id: field(block, 'id'), data: field(block, 'data') }));
  }

  get messages() {
    if (this.headers['content-type'] !== 'text/event-stream') return [JSON.parse(this.text)];
    return this.events.filter(({ data }) => data).map(({ data }) => JSON.parse(data));
  }

  get reply() {
    return this.messages.at(-1);
  }

  drop() {
    this.response.destroy();
  }
}

export class HttpFence extends Fence {
  /** Takes the options of Fence, `listen`, and a `prefix` that forks. A `server` of [] leaves the command out. */
  static async open(t, { listen = '127.0.0.1:0', prefix = [], ...options } = {}) {
    const proxy = new HttpFence(options);
    const command = proxy.server.length ? ['--', ...proxy.server] : [];
    const [program, ...args] = [...prefix, FORKFENCE];
    const child = spawn(program, [...args, 'proxy', '--listen', listen, ...proxy.flags, ...command], {
      env: proxy.env, cwd: ROOT, stdio: ['ignore', 'inherit', 'pipe'],
    });
    child.stderr.on('data', (data) => (proxy.stderr += data));
    proxy.gate = new Process(child.pid);
    proxy.exited = once(child, 'exit').then(([status, signal]) => status ?? signal);
    t.after(() => proxy.close());
    const announced = () => proxy.stderr.match(/listening on (\S+)/)?.[1];
    await waitFor('the proxy to listen', () => announced() || child.stderr.readableEnded, 20_000);
    if (!announced()) throw new Error(`the proxy did not start: ${proxy.stderr}`);
    if (prefix.length) [proxy.gate] = proxy.gate.descendants();
    proxy.url = new URL(announced());
    return proxy;
  }

  clients = [];

  /** A client of the official SDK: `era` is 'legacy' for its 1.x, and else 'modern' for its 2.x. */
  async connect(era, { token, capabilities = {} } = {}) {
    const options = { requestInit: { headers: bearer(token) } };
    const client = era === 'legacy'
      ? new Client(CLIENT, { capabilities })
      : new ModernClient(CLIENT, { capabilities, versionNegotiation: { mode: 'auto' } });
    this.clients.push(client);
    await client.connect(new (era === 'legacy' ? StreamableHTTPClientTransport : ModernTransport)(this.url, options));
    return client;
  }

  /** Starts a request. Its `answer` resolves once the response's head has come. A `body` is text, or a message. */
  start({ method = 'POST', path = this.url.pathname, headers, body, ...options } = {}) {
    const request = (this.url.protocol === 'https:' ? https : http).request(new URL(path, this.url), {
      method,
      agent: false,
      headers: { 'Content-Type': 'application/json', Accept: 'application/json, text/event-stream', ...headers },
      ...options,
    });
    request.answer = new Promise((resolve, reject) => request.on('error', reject).on('response', (one) => resolve(new Answer(one))));
    return request.end(typeof body === 'object' ? JSON.stringify({ jsonrpc: '2.0', ...body }) : body);
  }

  /** A request and its whole response. */
  async ask(options) {
    return (await this.start(options).answer).ended;
  }

  /** Opens a legacy session, and gives the headers of its requests. */
  async initialize(headers = {}) {
    const answer = await this.ask({ headers, body: INITIALIZE });
    if (answer.status !== 200) throw new Error(`no session: ${answer.status} ${answer.text}`);
    const session = { ...headers, 'Mcp-Session-Id': answer.headers['mcp-session-id'], 'MCP-Protocol-Version': LEGACY_VERSION };
    await this.ask({ headers: session, body: { method: 'notifications/initialized' } });
    return session;
  }

  /** Gives the proxy's exit status. */
  async close() {
    await Promise.all(this.clients.splice(0).map((client) => client.close()));
    this.gate.kill('SIGTERM');
    const status = await this.exited;
    assert.doesNotMatch(this.stderr, /Sanitizer|runtime error/);
    return status;
  }
}

export const toolCall = (id, name, args = {}, more = {}) => ({ id, method: 'tools/call', params: { name, arguments: args, ...more } });

/** The options of a modern request with this message. */
export function modernRequest({ params = {}, ...message }, headers = {}) {
  const _meta = {
    ...params._meta,
    'io.modelcontextprotocol/protocolVersion': MODERN_VERSION,
    'io.modelcontextprotocol/clientCapabilities': {},
    'io.modelcontextprotocol/clientInfo': CLIENT,
  };
  return {
    headers: {
      'MCP-Protocol-Version': MODERN_VERSION, 'Mcp-Method': message.method, ...(params.name && { 'Mcp-Name': params.name }), ...headers,
    },
    body: { ...message, params: { ...params, _meta } },
  };
}

export function assertRefused({ status, reply }, expected, cause) {
  assert.equal(status, expected);
  assert.match(reply.error.message, cause);
}
