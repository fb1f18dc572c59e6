// `events --otlp` on made-up logs: what its spans say, and how it deals with a collector.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { appendFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { Collector, TRACE, failure, followTo, parentId, partialSuccess, traceparent } from './lib/collector.js';
import { Scratch, forkfence, vacantPort } from './lib/index.js';
import { EPOCH, callEnd, callStart, line, sessionStart, wholeCall } from './lib/log.js';

const logOf = (...lines) => new Scratch().write('log', lines.flat().join(''));
const enforcing = (session, fields) => sessionStart(0, session, { observe: false, ...fields });
const calls = (count) => Array.from({ length: count }, (_, i) => wholeCall(i + 1, `a-${i}`, 'build'));
const idsOf = (spans) => spans.map(({ attributes }) => attributes['forkfence.call']);
const exec = (seconds, call, argv = ['make']) => line(seconds, 'process.exec', 'a', { pid: 7, ppid: 6, call, argv });
const limit = (seconds, fields) => line(seconds, 'limit', 'a', { limit: 'timeout', max: 0.5, action: 'kill', level: 'call', ...fields });

describe('the spans', { concurrency: 2 }, () => {
  test("a span has OpenTelemetry's names, and the time for which its call was held", async (t) => {
    const pod = { namespace: 'ci', pod: 'runner', pod_container: null, owner: 2 ** 31 };
    const log = logOf(enforcing('a'),
      callStart(3, 'a-1', 'büild\n', { request_id: 'r1', traceparent: traceparent(1), party: 'a.2', grant: 'bob', ...pod }),
      exec(4, 'a-1'), limit(5, { call: 'a-1', message: 'Too slow.', name: 'shell', uid: 5 }),
      callEnd(6, 'a-1', { outcome: 'stopped', duration_ms: 3000, waited_ms: 2500, paused_ms: 500, peak_memory_bytes: 2 ** 40, programs: ['cc'], ...pod }));
    const [{ id, ...span }] = await (await Collector.open(t)).export([log]);
    const stop = { 'forkfence.limit': 'timeout', 'forkfence.max': 0.5, 'forkfence.level': 'call' };

    assert.match(id, /^[0-9a-f]{16}$/);
    assert.deepEqual(span, {
      resource: { 'service.name': 'forkfence' }, scope: 'forkfence', trace: TRACE, parent: parentId(1),
      name: 'tools/call büild\n', kind: 'SPAN_KIND_SERVER', start: EPOCH + 1000, end: EPOCH + 6000,
      status: { code: 'STATUS_CODE_ERROR', message: 'Too slow.' },
      attributes: {
        'mcp.method.name': 'tools/call', 'gen_ai.tool.name': 'büild\n', 'gen_ai.operation.name': 'execute_tool',
        'jsonrpc.request.id': 'r1', 'mcp.session.id': 'a.2', 'error.type': 'limit', 'k8s.namespace.name': 'ci', 'k8s.pod.name': 'runner',
        'forkfence.call': 'a-1', 'forkfence.session': 'a', 'forkfence.name': 'shell', 'forkfence.grant': 'bob', 'forkfence.owner': 2 ** 31,
        'forkfence.decision': 'allow', 'forkfence.outcome': 'stopped', 'forkfence.duration_ms': 3000, 'forkfence.waited_ms': 2500,
        'forkfence.paused_ms': 500, 'forkfence.peak_processes': 1, 'forkfence.peak_threads': 1, 'forkfence.peak_memory_bytes': 2 ** 40,
        'forkfence.cpu_ms': 1, 'forkfence.programs': ['cc'], ...stop,
      },
      events: [
        { name: 'process.exec', time: EPOCH + 4000, 'process.pid': 7, 'process.parent_pid': 6, 'process.command_args': ['make'] },
        { name: 'limit', time: EPOCH + 5000, 'forkfence.action': 'kill', 'forkfence.message': 'Too slow.', ...stop },
      ],
      dropped: 0,
    });
  });

  test('a call with no parent is the root of a trace, and has the same ids each time that it is sent', async (t) => {
    const collector = await Collector.open(t);
    const log = logOf(enforcing('a'), calls(2));
    const spans = await collector.export([log]);

    assert.deepEqual(await collector.export([log]), spans);
    assert.equal(new Set(spans.flatMap(({ trace, id }) => [trace, id])).size, 4);
    for (const { trace, parent, name, attributes } of spans) {
      assert.match(trace, /^[0-9a-f]{32}$/);
      assert.deepEqual([parent, name, attributes['forkfence.name'], attributes['forkfence.owner']], ['', 'tools/call build', 'shell', 1000]);
    }
  });

  test('each way in which a call ends gives one span, with its own error.type', async (t) => {
    const start = (call, fields) => callStart(1, call, 'x', fields);
    const ended = (call, outcome, ...between) => [start(call), ...between, callEnd(2, call, { outcome })];
    const held = (call, outcome) => [start(call, { decision: 'hold', rule: 'r' }), line(2, 'approval', 'a', { call, outcome })];
    const denial = { decision: 'deny', rule: 'default' };
    const log = logOf(enforcing('a'), enforcing('b'), sessionStart(0, 'observed'),
      ended('a-ok', 'ok', limit(1, { call: 'a-ok', action: 'refuse' })), ended('a-error', 'error'), ended('a-cancelled', 'cancelled'),
      ended('a-unanswered', 'unanswered'), ended('a-stopped', 'stopped'), ended('a-killed', 'stopped', line(1, 'kill', 'a', { call: 'a-killed' })),
      start('a-denied', denial), held('a-timeout', 'timeout'), held('a-withdrawn', 'cancelled'), start('a-withdrawn', denial),
      held('a-approved', 'approved'), ended('a-approved', 'ok'), start('observed-1', denial), callEnd(2, 'observed-1'),
      start('a-bystander'), ended('a-shared', 'stopped', limit(1, { call: null, candidates: ['a-shared', 'a-bystander'] })), callEnd(2, 'a-bystander'),
      start('b-1'), start('a-running'), line(2, 'kill', 'b', { call: null }), callEnd(2, 'b-1', { outcome: 'stopped' }),
      start('b-2'), line(3, 'session.end', 'b'), callEnd(4, 'rotated-1', { tool: 'x' }), line(5, 'lost', null, { count: 3 }));
    const collector = await Collector.open(t);
    const { status, stderr } = await collector.run([log]);

    assert.deepEqual(collector.spans.map(({ attributes }) => `${attributes['forkfence.call']} ${attributes['error.type'] ?? '-'}`), [
      'a-ok -', 'a-error tool_error', 'a-cancelled cancelled', 'a-unanswered unanswered', 'a-stopped stopped', 'a-killed killed',
      'a-denied denied', 'a-timeout denied', 'a-withdrawn cancelled', 'a-approved -', 'observed-1 -', 'a-shared limit', 'a-bystander -',
      'b-1 killed', 'b-2 unfinished', 'rotated-1 -',
    ]);
    for (const span of collector.spans) assert.equal(span.status?.code, span.attributes['error.type'] && 'STATUS_CODE_ERROR');
    assert.equal(status, 0);
    assert.match(stderr, /lost 3 events.*\n.*sent 16 spans to .*\n.*no span was sent for 1 call /);
  });

  test('a storm keeps its limit, counts the processes that are left out, and has its long texts cut', async (t) => {
    const log = logOf(enforcing('a'), callStart(1, 'a-1', 'x'), exec(1, 'a-1', ['sh', 'é'.repeat(4000), 'more']), exec(1, 'a-1', Array(4000).fill('')),
      exec(2, 'a-1').repeat(298), limit(3, { call: 'a-1' }), callEnd(4, 'a-1', { outcome: 'stopped' }));
    const [{ events, dropped, status }] = await (await Collector.open(t)).export([log]);

    assert.deepEqual([events.length, dropped, events.at(-1).name], [113, 188, 'limit']);
    assert.match(events[0]['process.command_args'].join(' '), /^sh é{500,512}\.\.\.$/);
    assert.match(events[1]['process.command_args'].join(' '), /^ {200,512}\.\.\.$/);
    assert.match(status.message, /limit on timeout/);
  });

  test('the filters choose whole calls by their ends, and --event chooses their events', async (t) => {
    const collector = await Collector.open(t);
    const log = logOf(enforcing('a'), enforcing('b', { name: 'git', uid: 0 }), callStart(1, 'a-1', 'build', { traceparent: traceparent(1) }),
      exec(2, 'a-1'), wholeCall(3, 'b-1', 'push'), limit(4, { call: 'a-1' }), callEnd(5, 'a-1'));
    const chosen = async (...flags) => idsOf(await collector.export([log, ...flags]));
    const [whole] = await collector.export([log, '--tool', 'build']);

    assert.deepEqual([whole.parent, whole.events.length], [parentId(1), 2]);
    assert.deepEqual(await collector.export([log, '--since', '2026-01-31T09:00:05Z']), [whole]);
    assert.deepEqual(await chosen('--until', '2026-01-31T09:00:04Z'), ['b-1']);
    assert.deepEqual([await chosen('--session', 'git'), await chosen('--user', '1000'), await chosen('--pod', 'ci/x')], [['b-1'], ['a-1'], []]);
    assert.deepEqual((await collector.export([log, '--event', 'limit'])).map(({ events }) => events.map(({ name }) => name)), [[], ['limit']]);
  });

  test('calls that never end take bounded memory, and are sent as unfinished', async (t) => {
    const collector = await Collector.open(t);
    const follower = followTo(t, collector.url, [logOf(enforcing('a'),
      Array.from({ length: 320 }, (_, i) => callStart(1, `a-${i}`, 'x') + exec(1, `a-${i}`, ['x'.repeat(1000)]).repeat(100)),
      wholeCall(2, 'a-last', 'x'))]);
    await follower.says(/more than 32 MiB/);
    while (idsOf(collector.spans).at(-1) !== 'a-last') await collector.has(collector.spans.length + 1);

    const early = collector.spans.slice(0, -1);
    assert.ok(early.length > 10 && early.length < 100, `${early.length} were sent`);
    assert.ok(early.every(({ attributes }, i) => attributes['forkfence.call'] === `a-${i}` && attributes['error.type'] === 'unfinished'));
    assert.ok(collector.requests.every(({ bytes }) => bytes < 2 ** 20));
  });
});

describe('the collector', { concurrency: 4 }, () => {
  test('it gets the path, the headers and the resource that were asked for', async (t) => {
    const collector = await Collector.open(t);
    const log = logOf(calls(1));
    const [{ resource }] = await collector.export([log, '--otlp-headers', new Scratch().write('headers', 'X-Team: file\n')], {
      OTEL_EXPORTER_OTLP_HEADERS: 'Authorization=Basic%20a+b==, x-team = variable,',
      OTEL_RESOURCE_ATTRIBUTES: 'host.name=first,host.name=a%2Cb,Host.name=c,service.name=other', OTEL_SERVICE_NAME: 'fence',
    });
    await collector.export([log], { OTEL_EXPORTER_OTLP_HEADERS: 'Authorization=a', OTEL_EXPORTER_OTLP_TRACES_HEADERS: 'X-Team=traces' });
    for (const path of ['/', '?key=1', '/otlp/v1/traces']) await forkfence(['events', '--otlp', collector.url + path, log]);

    assert.deepEqual(resource, { 'service.name': 'fence', 'host.name': 'a,b', 'Host.name': 'c' });
    assert.deepEqual(collector.requests.slice(0, 2).map(({ headers }) => [headers.authorization, headers['x-team']]),
      [['Basic a+b==', 'file'], [undefined, 'traces']]);
    assert.deepEqual(collector.requests.slice(1).map(({ url }) => url), ['/v1/traces', '/v1/traces', '/v1/traces?key=1', '/otlp/v1/traces']);
  });

  test('its certificate is checked against --otlp-ca', async (t) => {
    const scratch = new Scratch();
    execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-subj', '/CN=collector',
      '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', scratch.path('key'), '-out', scratch.path('cert')], { stdio: 'pipe' });
    const collector = await Collector.open(t, { tls: { key: scratch.read('key'), cert: scratch.read('cert') } });
    const log = logOf(calls(1));

    await followTo(t, collector.url, [log]).says(/cannot reach the collector .*certificate is not accepted .*see --otlp-ca/);
    assert.deepEqual(collector.requests, []);
    assert.deepEqual(idsOf(await collector.export([log, '--otlp-ca', scratch.path('cert')])), ['a-0']);
  });

  test('bad settings are refused with their cause, and no secret is quoted', async (t) => {
    const { url, requests } = await Collector.open(t);
    const log = logOf(calls(1));
    for (const [flags, env, cause] of [
      [['--otlp', url.replace('http://', '')], {}, /--otlp takes a URL such as/],
      [['--otlp', url.replace('//', '//me:secret@')], {}, /--otlp takes no user or password.*--otlp-headers FILE/],
      [['--otlp', url, '--json'], {}, /cannot go with --json/],
      [['--otlp', url, '--otlp-ca', log], {}, /--otlp-ca needs an https:\/\/ collector/],
      [['--otlp', url, '--otlp-headers', `${log}.none`], {}, /--otlp-headers .*No such file/],
      [['--otlp-headers', log], {}, /--otlp-headers needs --otlp URL/],
      [['--otlp', url], { OTEL_EXPORTER_OTLP_HEADERS: 'a=b,Authorization: secret' }, /item 2 of OTEL_EXPORTER_OTLP_HEADERS: .*name=value/],
      [['--otlp', url], { OTEL_EXPORTER_OTLP_HEADERS: 'a=secret%0d%0aHost: b' }, /item 1 .*HTTP does not allow/],
      [['--otlp', url], { OTEL_EXPORTER_OTLP_HEADERS: 'content-type=secret' }, /belongs to the protocol/],
      [['--otlp', url], { OTEL_EXPORTER_OTLP_TIMEOUT: '10s' }, /OTEL_EXPORTER_OTLP_TIMEOUT takes a number of milliseconds/],
      [['--otlp', url, `${log}.none`], {}, /log.none: No such file/],
    ]) {
      const { status, stderr } = await forkfence(['events', ...flags, log], { env: { ...process.env, ...env } });
      assert.equal(status, 2, stderr);
      assert.match(stderr, cause);
      assert.doesNotMatch(stderr, /secret/);
    }
    assert.deepEqual(requests, []);
  });

  test('a batch is sent again after a timeout, a lost connection and Retry-After', async (t) => {
    const collector = await Collector.open(t);
    collector.answers.push(failure(429, '', { 'Retry-After': '1' }), (response) => response.destroy(), () => {});
    const spans = await collector.export([logOf(calls(600))], { OTEL_EXPORTER_OTLP_TIMEOUT: '3000' });

    assert.deepEqual(idsOf(spans), calls(600).map((_, i) => `a-${i}`));
    assert.ok(collector.requests[1].time - collector.requests[0].time >= 990);
  });

  test('after five tries it gives up, and names the --since that sends the rest', async (t) => {
    const collector = await Collector.open(t);
    const log = logOf(calls(1100));
    collector.answers.push(partialSuccess(0, ''), ...Array(5).fill(failure(503, 'full')));
    const { status, stderr } = await collector.run([log]);

    assert.deepEqual([status, collector.requests.length], [1, 6]);
    assert.match(stderr, /HTTP 503: full; to send the rest.*\n.*sent 512 spans/);
    const rest = await collector.export([log, '--since', stderr.match(/--since (\S+)/)[1]]);
    assert.deepEqual(idsOf([...collector.requests[0].spans, ...rest]), calls(1100).map((_, i) => `a-${i}`));
  });

  test('spans that it rejects are counted and not sent again, and the others still go', async (t) => {
    const collector = await Collector.open(t);
    collector.answers.push(failure(400, 'bad \x1b[2J'), partialSuccess(2, 'too old'));
    const { status, stderr } = await collector.run([logOf(calls(1030))]);

    assert.deepEqual([status, collector.requests.map(({ spans }) => spans.length)], [1, [512, 512, 6]]);
    assert.match(stderr, /HTTP 400: bad \\x1b\[2J; it has rejected 512 of 512 .*\n.*too old; it has rejected 2 of 512 .*\n.*sent 516 .*\n.*514 spans in all/);
  });

  test('wrong credentials or a wrong URL end even --follow', async (t) => {
    const collector = await Collector.open(t);
    for (const [answer, cause] of [
      [failure(401, 'no key'), /HTTP 401: no key/],
      [(response) => response.writeHead(404).end('not found\n'), /\/v1\/traces answered with HTTP 404: not found; to send/],
      [(response) => response.writeHead(200, { 'Content-Type': 'text/html' }).end('<p>'.repeat(1e5)), /a web page/],
    ]) {
      collector.answers.push(answer);
      const { status, stderr } = await collector.run(['--follow', logOf(calls(1))]);
      assert.equal(status, 1);
      assert.match(stderr, cause);
    }
  });

  test('--follow waits for a collector that is not there yet, and then sends what the log has gained', async (t) => {
    const port = await vacantPort();
    const [first, ...later] = calls(2000);
    const log = logOf(first);
    const follower = followTo(t, `http://127.0.0.1:${port}`, [log]);
    await follower.says(/cannot reach the collector .*Connection refused; trying again/);
    appendFileSync(log, later.join(''));
    const collector = await Collector.open(t, { port });

    await collector.has(2000);
    assert.deepEqual(idsOf(collector.spans), calls(2000).map((_, i) => `a-${i}`));
  });

  test('--follow sends a call from a pipe without waiting for the next line', async (t) => {
    const collector = await Collector.open(t);
    const follower = followTo(t, collector.url, ['-']);
    follower.stdin.write(wholeCall(1, 'a-1', 'x'));
    await collector.has(1);
    follower.stdin.end();
    assert.deepEqual(await follower.closed, [0, null]);
  });
});
