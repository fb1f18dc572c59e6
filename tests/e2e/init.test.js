// `forkfence init`: the policy that it prints, and servers that misbehave.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import {
  COMMANDS_SERVER, EVERYTHING_SERVER, Process, Scratch, Session, assertDenied, assertUntouched, forkfence, listServer,
  taskServer,
} from './lib/index.js';

const init = (server, flags = []) => forkfence(['init', ...flags, '--', ...server]);

/** Gives the policy's text and path, once `check` has accepted it, and "CLASS RISK" by tool. */
async function policyFor(server) {
  const { status, stdout: text, stderr } = await init(server);
  assert.equal(status, 0, stderr);
  const path = new Scratch().path('policy.yaml');
  writeFileSync(path, text);
  const checked = await forkfence(['check', path]);
  assert.equal(checked.status, 0, checked.stderr);
  const entries = text.matchAll(/^ {2}"(.*)":\n {4}# Because .*\n {4}class: (\w+)\n {4}risk: (\w+)$/gm);
  return { text, path, classes: new Map([...entries].map(([, name, ...rest]) => [name, rest.join(' ')])) };
}

const decide = (path, tool) => forkfence(['check', path, `--call=${tool}`]);

test('the policy for server-everything classes its tools, and serves a session', async (t) => {
  const { text, path, classes } = await policyFor(EVERYTHING_SERVER);
  assert.match(text, /is a suggestion/);
  assert.equal(classes.get('get-sum'), 'Read low');
  assert.equal(classes.get('get-env'), 'Read medium');
  assert.equal(classes.get('gzip-file-as-resource'), 'Write high');
  const session = await Session.open(t, { server: EVERYTHING_SERVER, policy: path });
  assert.deepEqual([...classes.keys()], (await session.client.listTools()).tools.map(({ name }) => name));
  assertUntouched(await session.call('echo', { message: 'hello' }));
  assertDenied(await session.call('unlisted'));
});

test('a shell is capped and given resources', async () => {
  assert.match((await policyFor(COMMANDS_SERVER)).text, /Execute\n.*critical\n +rate_limit: .*\n +resources:\n.*\n.*\n +reply_timeout: 10m\n +disk_writes: 10GiB\n/);
});

for (const modern of [false, true]) {
  test(`all 358 paged tools of a ${modern ? 'modern' : 'legacy'} server that logs to stdout are listed`, async () => {
    const { path, classes } = await policyFor(listServer({ count: 358, modern, noisy: true }));
    assert.equal(classes.size, 358);
    assert.equal(classes.get('create_thing_357'), 'Write medium');
    assert.match((await decide(path, 'delete_thing_355')).stdout, /approval/);
  });
}

test('a server on the official SDK that refuses the handshake is listed', async () => {
  assert.deepEqual([...(await policyFor(taskServer('modern'))).classes.keys()], ['run']);
});

test('a server with no tools gets a policy too', async () => {
  assert.equal((await decide((await policyFor(listServer({}))).path, 'any')).status, 1);
});

test('tools that create and destroy a sandbox get an entry, and other such pairs do not', async () => {
  const tool = (name, parameters = [], required = parameters) =>
    ({ name, inputSchema: { type: 'object', properties: Object.fromEntries(parameters.map((key) => [key, {}])), required } });
  const tools = [
    tool('cloud_sandbox_start', ['sandbox_id']), tool('cloud_sandbox_stop', ['sandbox_id']),
    tool('cloud_sandbox_create', ['name']), tool('cloud_sandbox_delete', ['sandbox_id']),
    tool('createPod', ['name', 'namespace', 'force'], ['name']), tool('deletePod', ['namespace', 'force', 'name'], ['name']),
    tool('browser_session_create'), tool('browser_session_close'),
    tool('create_container', ['pod_name', 'name']), tool('delete_container', ['pod_name', 'name']),
    tool('create_issue'), tool('delete_issue', ['id']),
    tool('create_vm'), tool('delete_vm', ['filter']),
    tool('create_machine'), tool('delete_machine*"\n', ['id']),
  ];
  const { path } = await policyFor(listServer({ tools }));
  const shown = (await forkfence(['check', path])).stdout.replace(/ +/g, ' ').split('\n\n').filter((part) => part.startsWith('sandbox '));
  const entry = (kind, create, destroy, end) => `sandbox ${kind}\n create ${create}\n destroy ${destroy}\n max_live 5\n ttl unlimited\n on_session_end ${end}`;
  assert.deepEqual(shown, [
    entry('sandbox', 'cloud_sandbox_create, id from result.sandbox_id', 'cloud_sandbox_delete, id from args.sandbox_id', 'keep'),
    entry('pod', 'createPod, id from args.name', "deletePod, id from args.name, namespace from the create's args.namespace", 'keep'),
    entry('session', 'browser_session_create', 'browser_session_close, with no id, so a session may have only one', 'destroy'),
    entry('container', 'create_container, id from args.name', "delete_container, id from args.name, pod_name from the create's args.pod_name", 'keep'),
  ]);
});

test('names and descriptions stay text', async () => {
  const breaks = ['\n', '\r', '\x85', '\u2028', '\u2029', '\0', '\x1b[2J', '\x7f\x9b', '\u202e', '\ufeff\uffff', '\ud800'];
  const description = breaks.map((mark) => `${mark}  a: {}`).join('');
  const names = ['x": {}\n  "a', 'b\\', '# c', '&d', '<<', 'null', '\x1b[2J\u2028😀', '\x01'.repeat(200), 'twice', 'twice'];
  const unnamed = ['*', 'a*', ' padded ', '', 'a\0', '\ud800', 'n'.repeat(2000), 7];
  const { text, path } = await policyFor(listServer({ tools: [...names, ...unnamed].map((name) => ({ name, description })) }));
  assert.doesNotMatch(text.replaceAll('\n', ''), /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/u);
  assert.equal(text.match(/# Left out/g).length, unnamed.length);
  for (const name of names) assert.equal((await decide(path, name)).status, 0, name);
  for (const name of ['a', 'x', '*']) assert.equal((await decide(path, name)).status, 1, name);
});

for (const [what, server, message, flags] of [
  ['repeats a cursor', listServer({ count: 1, loop: 'same' }), /same cursor twice/],
  ['pages for ever', listServer({ loop: 'fresh' }), /more than 10000 pages/],
  ['is silent', ['sh', '-c', 'cat >/dev/null'], /did not answer initialize in 0.2 s/, ['--timeout', '200ms']],
  ['crashes', ['sh', '-c', 'echo starting; exit 3'], /exited with 3 before it answered initialize/],
  ['is missing', ['no-such-server'], /not in PATH/],
]) {
  test(`a server that ${what} gets an error and no policy`, async () => {
    const { status, stdout, stderr } = await init(server, flags);
    assert.match(stderr, message);
    assert.deepEqual({ status, stdout }, { status: 1, stdout: '' });
  });
}

test('a server and its child are ended, though they ignore stdin and SIGTERM', async () => {
  const scratch = new Scratch();
  await policyFor(listServer({ count: 1, stubborn: scratch.path('pids') }));
  for (const pid of scratch.read('pids').split(' ')) await new Process(Number(pid)).gone(1000);
});
