// The daemon's file of options, `daemon --check`, and starting from the last good files.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, readdirSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Daemon, FORKFENCE, NOBODY, ROOT, Scratch, assertStopped, assertUntouched, forkfence, runToEnd, waitFor } from './lib/index.js';

const CEILING = { resources: { call: { processes: 8 } } };
const BAD_CEILING = '{"version": "1",\n"resurces": {}}';
const TOKEN = 'a-token-for-the-metrics';

const check = (scratch, text, ...flags) =>
  forkfence(['daemon', '--check', '--config', scratch.write('daemon.yaml', text), '--state', scratch.path('state'), ...flags]);

/** Checks with the scratch directory in place of /etc. */
function checkUsualFiles(files, ...flags) {
  const etc = new Scratch();
  mkdirSync(etc.path('forkfence'));
  for (const [name, text] of Object.entries(files)) {
    if (text === null) symlinkSync('nowhere', etc.path(`forkfence/${name}`));
    else etc.write(`forkfence/${name}`, text);
  }
  const words = [FORKFENCE, 'daemon', '--check', ...(flags.includes('--state') ? [] : ['--state', etc.path('state')]), ...flags];
  return runToEnd(['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /etc && exec "$@"', etc.directory, ...words]);
}

/** A daemon that serves its metrics, and has more of its options in a file. */
async function openDaemon(t, text, policy = CEILING) {
  const files = new Scratch();
  const metrics = `listen: 0\nmetrics-token: ${files.write('token', TOKEN)}\n`;
  const configure = (more) => files.write('daemon.yaml', metrics + more);
  return { daemon: await Daemon.open(t, { policy, flags: ['--config', configure(text)] }), configure };
}

/** What doctor and the metrics say of the ceiling and of the options. */
async function health(daemon) {
  const { checks } = JSON.parse((await daemon.command(['doctor', '--no-search', '--json'], { uid: NOBODY })).stdout);
  const { url } = JSON.parse((await daemon.command(['dashboard', '--json'])).stdout).dashboards[0];
  const metrics = await (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${TOKEN}` } })).text();
  return ['policy', 'config'].map((file) => `${checks[file].status} ${metrics.match(`_config_ok{file="${file}"} (.*)`)[1]}`);
}

async function assertOneSessionOnly(daemon) {
  const first = await daemon.session({ uid: NOBODY });
  const second = await daemon.command(['exec', '--tool', 'work', '--', 'true'], { uid: NOBODY });
  assert.match(second.stderr, /--max-sessions/);
  await first.close();
}

test('the file gives the options, and a flag overrides it', async (t) => {
  const elsewhere = new Scratch();
  const { daemon } = await openDaemon(t, `max-sessions: 1\naudit: ${elsewhere.path('log')}\njournal: false\n`);
  await assertOneSessionOnly(daemon);
  await daemon.audit.event('session.start');
  assert.deepEqual(readdirSync(elsewhere.directory), []);
  assert.deepEqual(await health(daemon), ['ok 1', 'ok 1']);
});

test('a fault in the file is named with its line, by a check and by a start', async () => {
  const scratch = new Scratch();
  const own = ['socket', 'state', 'audit'].flatMap((name) => [`--${name}`, scratch.path(name)]);
  for (const [line, cause] of [
    ['lisen: 9470', 'unknown key "lisen"; the nearest known key is "listen"'],
    ['max_sessions: 5', 'unknown key "max_sessions"; the nearest known key is "max-sessions"'],
    ['check: true', '--check has no key: give it on the command line'],
    ['state: /elsewhere', '--state has no key: give it on the command line'],
    ['socket: /elsewhere', '--socket has no key: give it on the command line'],
    ['journal: yes', '"journal" must be true or false'],
    ['listen:', '"listen" needs one value (HOST:PORT)'],
    ['listen: [1, 2]', '"listen" needs one value (HOST:PORT)'],
    ['listen: localhost', '--listen takes PORT or HOST:PORT'],
    ['listen 9470', 'each option must be a line of the form "name: value"'],
    ['audit-size: 12', '--audit-size takes a size of at least 1KiB, not "12"'],
    ['policy: policy.json', '"policy" must be an absolute path'],
    ['metrics-token: /token', '--metrics-token needs --listen'],
    ['approvers: no-such-group', '--approvers: there is no group "no-such-group"'],
    ['counters: http://:secret@host', '--counters takes redis://'],
  ]) {
    const path = scratch.write('daemon.yaml', `# A comment.\n\n${line}\n`);
    for (const mode of [['--check'], []]) {
      const { status, stderr } = await forkfence(['daemon', ...mode, '--config', path, ...own]);
      assert.equal(status, 2, line);
      assert.ok(stderr.startsWith(`forkfence: ${path}:3: ${cause}`), stderr);
      assert.doesNotMatch(stderr, /secret/);
    }
  }
  assert.match((await forkfence(['daemon', '--check', '--config', scratch.path('absent')])).stderr, /absent: cannot read the options/);
  assert.match((await check(scratch, 'max-sessions: 5', '--max-sessions', '0')).stderr, /^forkfence: --max-sessions takes/);
});

test('a check passes good files in any form, and changes nothing', async () => {
  const scratch = new Scratch();
  const policy = scratch.policy(CEILING);
  for (const text of ['', '# Nothing.\n', '---\n', '{"journal": true}', '\ufefflisten: "9470"\r\nallow-hosts: [a.example, b.example]\r\n']) {
    const { status, stderr } = await check(scratch, text, '--policy', policy, '--socket', scratch.path('run/socket'));
    assert.deepEqual([status, stderr], [0, `forkfence: no fault found: config ${text ? scratch.path('daemon.yaml') : 'none'}, policy ${policy}\n`]);
  }
  assert.deepEqual(readdirSync(scratch.directory), ['daemon.yaml', 'policy.json']);
});

test('a check tells of files that would cost the dashboard', async () => {
  const scratch = new Scratch();
  const absent = scratch.path('absent');
  for (const lines of [`metrics-token: ${absent}`, `tls-cert: ${absent}\ntls-key: ${absent}`]) {
    const { status, stderr } = await check(scratch, `listen: 0\n${lines}`, '--policy', scratch.policy({}));
    assert.equal(status, 1);
    assert.match(stderr, /absent.*No such file.*; the daemon would start without its dashboard\n$/);
  }
});

test('a check warns of names that the host does not know', async () => {
  const scratch = new Scratch();
  const policy = scratch.policy({ fence: [{ groups: ['no-such-group'] }], overrides: [{ users: ['no-such-user'], ...CEILING }] });
  const { status, stderr } = await check(scratch, '', '--policy', policy);
  assert.equal(status, 0);
  assert.match(stderr, /knows no group "no-such-group".*knows no user "no-such-user"/s);
});

test('a group of approvers that was known at the last start costs only its approvals', async (t) => {
  const { daemon, configure } = await openDaemon(t, '');
  await daemon.stop();
  daemon.scratch.write('state/last-good-config', readFileSync(configure('approvers: no-such-group\n')));
  const checked = await forkfence(['daemon', '--check', ...daemon.flags]);
  await daemon.start();
  assert.equal(checked.status, 1);
  for (const { stderr } of [checked, daemon]) assert.match(stderr, /no group "no-such-group".*only root may approve calls/);
});

test('a bad name in allow-hosts is told with its line', async () => {
  const { stderr } = await check(new Scratch(), 'listen: 9470\nallow-hosts: ["https://a.example"]\n');
  assert.match(stderr, /daemon\.yaml:2: --allow-hosts: "https:\/\/a\.example" is not a host name/);
});

test("the usual file is read only by a daemon on the host's socket", async () => {
  const files = { 'daemon.yaml': 'lisen: 1\n' };
  for (const flags of [[], ['--socket', '/run/forkfence/socket']])
    assert.match((await checkUsualFiles(files, ...flags)).stderr, /^forkfence: \/etc\/forkfence\/daemon\.yaml:1: unknown key/);
  for (const result of [await checkUsualFiles(files, '--socket', new Scratch().path('socket')), await checkUsualFiles({})])
    assert.deepEqual([result.status, result.stderr], [0, 'forkfence: no fault found: config none, policy none\n']);
});

test('a ceiling that is ignored is named, and a broken link is no absent ceiling', async () => {
  const { status, stderr } = await checkUsualFiles({ 'policy.json': '{}', 'policy.yaml': '{}', 'policy.yml': '{}' });
  assert.equal(status, 0);
  assert.match(stderr, /ignoring \/etc\/forkfence\/policy\.yaml, because \/etc\/forkfence\/policy\.json exists/);
  assert.match(stderr, /ignoring \/etc\/forkfence\/policy\.yml,/);
  assert.match(stderr, /policy \/etc\/forkfence\/policy\.json\n$/);
  assert.equal((await checkUsualFiles({ 'policy.yaml': null })).status, 2);
});

test('bad options that may name a moved ceiling do not lift it', async () => {
  const state = new Scratch();
  state.write('last-good-config', '');
  state.write('last-good-policy', JSON.stringify(CEILING));
  const { status, stderr } = await checkUsualFiles({ 'daemon.yaml': 'polcy: /moved.json\n' }, '--state', state.directory);
  assert.equal(status, 1);
  assert.match(stderr, /the ceiling's file is gone, and the options are bad too; the daemon would start with the last good policy/);
});

test('the examples are valid, also with their commented lines switched on', async () => {
  const scratch = new Scratch();
  scratch.write('metrics.token', TOKEN);
  scratch.write('redis.password', 'password');
  const made = await runToEnd(['openssl', 'req', '-x509', '-newkey', 'ed25519', '-nodes', '-subj', '/CN=localhost',
    '-keyout', scratch.path('key.pem'), '-out', scratch.path('cert.pem')]);
  assert.equal(made.status, 0, made.stderr);
  const example = (name) => readFileSync(join(ROOT, 'deploy/examples', name), 'utf8').replaceAll('/etc/forkfence', scratch.directory);
  const switchOn = (text) => text.replace(/^#(?! \S)/gm, '').replace(/\[(students|ml)\]/g, '[adm]');
  assert.match(switchOn(example('policy.yaml')), /^fence:$.*^overrides:$/ms);
  for (const form of [(text) => text, switchOn]) {
    const policy = scratch.write('policy.yaml', form(example('policy.yaml')));
    const { status, stderr } = await check(scratch, form(example('daemon.yaml')), '--policy', policy);
    assert.equal(status, 0, stderr);
  }
});

test('a daemon with a bad ceiling starts from the last good one, and says so until it is mended', async (t) => {
  const { daemon } = await openDaemon(t, '', {});
  await daemon.reload(CEILING);
  const earlier = await daemon.session({ uid: NOBODY });
  await daemon.reload(BAD_CEILING);
  assert.deepEqual(await health(daemon), ['bad 0', 'ok 1']);
  const checked = await forkfence(['daemon', '--check', ...daemon.flags]);
  assert.equal(checked.status, 1);
  assert.match(checked.stderr, /policy\.json:2: .*resurces.*; the daemon would start with the last good policy/);

  for (const signal of ['SIGKILL', 'SIGTERM']) {
    await daemon.restart(signal);
    assert.match(daemon.stderr, /policy\.json:2: .*resurces.*; starting with the last good policy\n/);
    assertStopped(await earlier.work('fork 20', { until: 'never' }), 'limit of 8 processes');
  }
  assertStopped(await (await daemon.session({ uid: NOBODY })).work('fork 20', { until: 'never' }), 'limit of 8 processes');
  assert.deepEqual(await health(daemon), ['bad 0', 'ok 1']);
  assert.match((await daemon.command(['doctor', '--no-search'])).stdout, /^policy +bad .*policy\.json:2: .*resurces.*\n +Mend the file/m);
  assert.match((await daemon.command(['doctor', '--no-search'], { uid: NOBODY })).stdout, /^policy +bad .*only root is shown the cause$/m);

  await daemon.reload({});
  assert.deepEqual(await health(daemon), ['ok 1', 'ok 1']);
  assertUntouched(await (await daemon.session({ uid: NOBODY })).work('fork 20'));
});

test('the last good ceiling is the whole file, and only root reads it', async (t) => {
  const daemon = await Daemon.open(t, { policy: { ...CEILING, overrides: [{ users: [NOBODY], resources: { call: { processes: 4 } } }] } });
  assert.equal(daemon.scratch.read('state/last-good-policy'), daemon.scratch.read('policy.json'));
  assert.equal(statSync(daemon.scratch.path('state/last-good-policy')).mode & 0o777, 0o600);
});

test('with no last good ceiling that loads, a bad one fails the start and the check', async (t) => {
  const daemon = await Daemon.open(t, { policy: CEILING });
  await daemon.stop();
  daemon.scratch.write('policy.json', BAD_CEILING);
  const copy = daemon.scratch.write('state/last-good-policy', '{');
  for (const cause of [/resurces.*; and the last good policy does not load either/, /resurces.*"resources"\n$/]) {
    for (const mode of [['--check'], []]) {
      const { status, stderr } = await forkfence(['daemon', ...mode, ...daemon.flags]);
      assert.equal(status, 2);
      assert.match(stderr, cause);
    }
    rmSync(copy, { force: true });
  }
  daemon.scratch.policy({});
});

test('a daemon starts from its last good options if the file is bad, or if it cannot start with the file', async (t) => {
  const { daemon, configure } = await openDaemon(t, 'max-sessions: 1\n');
  for (const [text, cause] of [['max-sesions: 5\n', /daemon\.yaml:3: unknown key/], ['cgroup: /no/such/directory\n', /--cgroup \/no\/such/]]) {
    configure(text);
    await daemon.restart();
    assert.match(daemon.stderr.match(/.*; starting with the last good options\n/)[0], cause);
    assert.deepEqual(await health(daemon), ['ok 1', 'bad 0']);
    await assertOneSessionOnly(daemon);
  }
  configure('');
  await daemon.reload(CEILING);
  assert.deepEqual(await health(daemon), ['ok 1', 'bad 0']);
  assert.match(daemon.stderr, /daemon\.yaml has changed, and takes effect when the daemon restarts/);
  await daemon.restart();
  assert.deepEqual(await health(daemon), ['ok 1', 'ok 1']);
});

test('under the example ceiling, a call has no limit of memory or disk of its own, and the shared ones wait', async (t) => {
  const example = join(ROOT, 'deploy/examples/policy.yaml');
  const { stdout } = await forkfence(['check', example]);
  const section = (title) => stdout.split('\n\n').find((text) => text.startsWith(title));
  for (const title of ['host', 'each user', 'session']) assert.match(section(title), /^ +on_limit +wait$/m);
  assert.match(section('host'), /^ +disk_free +5%$/m);
  assert.match(section('each user'), /^ +disk_writes +200GiB\/hour$/m);

  const daemon = await Daemon.open(t, { flags: ['--policy', example] });
  const session = await daemon.session({ uid: NOBODY });
  const result = session.work('idle', { until: 'done' });
  const { limits } = await waitFor('the call', async () => (await daemon.list())[0].calls[0]);
  assert.deepEqual([limits.memory_bytes, limits.disk_write_bytes], [null, null]);
  session.scratch.write('done');
  assertUntouched(await result);
});
