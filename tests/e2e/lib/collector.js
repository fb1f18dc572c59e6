// An OTLP/HTTP collector in this process. It decodes with OpenTelemetry's own definitions of the protocol.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import definitions from '@opentelemetry/otlp-transformer/build/src/generated/root.js';
import { forkfence } from './fence.js';
import { FORKFENCE } from './paths.js';
import { Process } from './process.js';
import { asUser } from './user.js';
import { waitFor } from './wait.js';

const { ExportTraceServiceRequest, ExportTraceServiceResponse } = definitions.opentelemetry.proto.collector.trace.v1;
const PROTOBUF = { 'Content-Type': 'application/x-protobuf' };

export const TRACE = '0af7651916cd43dd8448eb211c80319c';
/** The id of the client's nth span in TRACE, and the traceparent that names that span. */
export const parentId = (n) => `b7ad6b71692033${String(n).padStart(2, '0')}`;
export const traceparent = (n) => `00-${TRACE}-${parentId(n)}-01`;

const hex = (bytes = []) => Buffer.from(bytes).toString('hex');
const milliseconds = (nanoseconds) => Number(BigInt(nanoseconds) / 1_000_000n);

function valueOf({ arrayValue, intValue, ...others }) {
  if (arrayValue) return arrayValue.values.map(valueOf);
  return intValue === undefined ? Object.values(others)[0] : Number(intValue);
}

function attributesOf({ attributes = [] }) {
  const keys = attributes.map(({ key }) => key);
  assert.deepEqual(keys, [...new Set(keys)], 'an attribute is repeated');
  return Object.fromEntries(attributes.map(({ key, value }) => [key, valueOf(value)]));
}

function decode(body) {
  const message = ExportTraceServiceRequest.decode(body);
  // The decoder skips a field that the definitions lack, and replaces ill-formed text. Either would change the length.
  assert.equal(ExportTraceServiceRequest.encode(message).finish().length, body.length);
  const [{ resource, scopeSpans: [{ scope, spans }] }] = ExportTraceServiceRequest.toObject(message, { longs: String, enums: String }).resourceSpans;
  return spans.map((span) => ({
    resource: attributesOf(resource),
    scope: scope.name,
    trace: hex(span.traceId),
    id: hex(span.spanId),
    parent: hex(span.parentSpanId),
    name: span.name,
    kind: span.kind,
    start: milliseconds(span.startTimeUnixNano),
    end: milliseconds(span.endTimeUnixNano),
    attributes: attributesOf(span),
    status: span.status,
    events: (span.events ?? []).map((event) => ({ name: event.name, time: milliseconds(event.timeUnixNano), ...attributesOf(event) })),
    dropped: span.droppedEventsCount,
  }));
}

export class Collector {
  /** Each with its `url`, `headers`, `bytes`, `time` and `spans`. */
  requests = [];
  /** Those of the requests that got the usual answer. */
  spans = [];
  /** Each answers one request in place of the usual answer, and is given the response. */
  answers = [];

  /** `tls` has the `key` and the `cert` of an HTTPS collector. */
  static async open(t, { port = 0, tls } = {}) {
    const collector = new Collector();
    const server = (tls ? https : http).createServer(tls ?? {}, (request, response) => collector.#serve(request, response));
    await once(server.listen(port, '127.0.0.1'), 'listening');
    t.after(() => server.close().closeAllConnections());
    collector.url = `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`;
    return collector;
  }

  async #serve(request, response) {
    const body = Buffer.concat(await request.toArray());
    const spans = decode(body);
    assert.equal(request.headers['content-type'], PROTOBUF['Content-Type']);
    this.requests.push({ url: request.url, headers: request.headers, bytes: body.length, time: performance.now(), spans });
    if (this.answers.length) return this.answers.shift()(response);
    this.spans.push(...spans);
    return response.writeHead(200, PROTOBUF).end();
  }

  /** Runs `events --otlp` to its end. */
  run(args, env, options) {
    return forkfence(['events', '--otlp', this.url, ...args], { env: { ...process.env, ...env }, ...options });
  }

  /** The same for a run that must succeed. Gives the spans of this run. */
  async export(args, env, options) {
    const before = this.spans.length;
    const { status, stdout, stderr } = await this.run(args, env, options);
    assert.deepEqual([status, stdout], [0, ''], stderr);
    return this.spans.slice(before);
  }

  has(count) {
    return waitFor(`${count} spans`, () => this.spans.length >= count, 20_000);
  }
}

export const partialSuccess = (rejectedSpans, errorMessage) => (response) =>
  response.writeHead(200, PROTOBUF).end(ExportTraceServiceResponse.encode({ partialSuccess: { rejectedSpans, errorMessage } }).finish());

/** A failure whose body is a google.rpc.Status with a short message. */
export const failure = (status, message = '', headers = {}) => (response) =>
  response.writeHead(status, { ...PROTOBUF, ...headers }).end(Buffer.from([0x08, 3, 0x12, message.length, ...Buffer.from(message)]));

/** Starts `events --follow --otlp`, which ends with the test. */
export function followTo(t, url, args, uid) {
  const [program, ...rest] = asUser(uid, [FORKFENCE, 'events', '--follow', '--otlp', url, ...args]);
  const child = spawn(program, rest);
  const follower = { stdin: child.stdin, stderr: '', process: new Process(child.pid), closed: once(child, 'close') };
  child.stderr.setEncoding('utf8').on('data', (data) => (follower.stderr += data));
  follower.says = (pattern) => waitFor(`${pattern} on stderr`, () => pattern.test(follower.stderr), 20_000);
  t.after(() => child.kill('SIGKILL'));
  return follower;
}
