// The least MCP client, for stdio and for HTTP. An SDK's client costs more over HTTP than what is being measured.
import { spawn } from 'node:child_process';
import { connect } from 'node:net';
import { LEGACY_VERSION } from '../../e2e/lib/index.js';

/** One request at a time. `take` gets all that has come, and gives undefined until the answer is whole. */
function exchanger(input, output) {
  let waiting;
  let text = '';
  input.setEncoding('utf8').on('data', (data) => {
    const answer = waiting?.take((text += data));
    if (answer !== undefined) waiting.resolve(answer);
  });
  input.on('close', () => waiting?.reject(new Error(`the other side closed after: ${text}`)));
  return (bytes, take) => new Promise((resolve, reject) => {
    [waiting, text] = [{ take, resolve, reject }, ''];
    output.write(bytes);
  });
}

const encode = (message) => JSON.stringify({ jsonrpc: '2.0', ...message });

/** Both transports put a message on a line of its own. */
function findReply(text, id) {
  const lines = text.match(/\{.*\}/g) ?? [];
  return lines.map((line) => JSON.parse(line)).find((message) => message.id === id);
}

function isWholeResponse(text) {
  const length = text.match(/^content-length: (\d+)\r$/im)?.[1];
  const end = text.indexOf('\r\n\r\n');
  return end >= 0 && (length ? Buffer.byteLength(text) >= end + 4 + Number(length) : text.endsWith('\r\n0\r\n\r\n'));
}

/** Each gives `{ask}`, which sends a message and gives its reply. */
export const Wire = {
  stdio(t, [program, ...args]) {
    const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'ignore'] });
    const exchange = exchanger(child.stdout, child.stdin);
    t.after(() => child.kill());
    return {
      ask: (message) => (message.id === undefined
        ? child.stdin.write(`${encode(message)}\n`)
        : exchange(`${encode(message)}\n`, (text) => (text.endsWith('\n') ? findReply(text, message.id) : undefined))),
    };
  },

  http(t, url) {
    const socket = connect({ host: url.hostname, port: url.port, noDelay: true });
    const exchange = exchanger(socket, socket);
    let session = '';
    t.after(() => socket.destroy());
    return {
      async ask(message) {
        const body = encode(message);
        const response = await exchange(
          `POST ${url.pathname} HTTP/1.1\r\nHost: ${url.host}\r\nAccept: application/json, text/event-stream\r\n${session}` +
            `Content-Type: application/json\r\nContent-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`,
          (text) => (isWholeResponse(text) ? text : undefined),
        );
        session ||= `${response.match(/^mcp-session-id: .*\r\n/im)[0]}MCP-Protocol-Version: ${LEGACY_VERSION}\r\n`;
        return findReply(response, message.id);
      },
    };
  },
};
