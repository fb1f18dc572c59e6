// Calls that reach into real Docker and Podman. Docker's user is unprivileged, and uses the installed daemon.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../../e2e/lib/index.js';
import { AS_OTHER, RUN, SLOW, containers, removeAll } from '../lib/engines.js';
import { GuestSession, assertStopped, assertUntouched, textOf, waitFor } from '../lib/index.js';

const BOMB = 'b() { b | b & }; b; sleep 900';
const LIMITS = { resources: { call: { processes: 24, memory: '192MiB' } } };

const shipped = (name) => JSON.parse(readFileSync(join(ROOT, 'policies', `${name}.json`), 'utf8'));
const firstLine = (result) => textOf(result).split('\n')[0];

export function testContainers(guest) {
  const open = (t, options) => GuestSession.open(t, guest(), { prefix: AS_OTHER, audit: false, ...options });
  const running = (engine = 'docker') => containers(guest(), engine);
  const untilRunning = (ids, engine) =>
    waitFor(`only ${ids} to run`, async () => String((await running(engine)).sort()) === String([...ids].sort()), 60_000);
  const startStranger = async (engine, options = '') =>
    (await guest().output(`${engine} ${RUN} --detach ${options} test sleep 900`, SLOW)).trim();
  const listed = async () =>
    JSON.parse(await guest().output('forkfence ps --json')).sessions.flatMap(({ processes }) => processes);
  const logged = async (kind) =>
    (await guest().output(`grep '"event":"${kind}"' /var/log/forkfence/audit.jsonl`)).trim().split('\n').map(JSON.parse);

  test('a fork bomb or a memory hog in Docker ends its call for good, and no other container', async (t) => {
    t.after(() => removeAll(guest(), 'docker'));
    const session = await open(t, { policy: LIMITS });
    const [bombed, stranger] = await Promise.all([
      session.run(`docker ${RUN} --name bomb --restart always test sh -c '${BOMB}'`),
      startStranger('docker'),
    ]);
    assertStopped(bombed, '24 processes');
    assertStopped(await session.run(`docker ${RUN} --name hog test workload allocate 400`), 'memory');
    assertStopped(await session.run('docker start --attach hog'), 'memory');
    await session.close();
    assert.deepEqual(await running(), [stranger]);
    const [id, restart] = (await guest().output("docker inspect -f '{{.Id}} {{.HostConfig.RestartPolicy.Name}}' bomb")).split(/\s/);
    assert.equal(restart, 'no');
    assert.equal((await logged('sandbox.destroy')).find((event) => event.id === id).reason, 'stopped');
    assert.equal(await guest().output(`docker inspect -f '{{.RestartCount}}' ${stranger}`), '0\n');
  });

  test("a container's writes count against its call, and against the floor of the disk below its overlay", async (t) => {
    t.after(() => removeAll(guest(), 'docker'));
    const [blocks, block] = (await guest().output("stat -f -c '%a %S' /var/lib/docker")).split(' ').map(Number);
    const floor = `${Math.floor(blocks * block / 2 ** 20) - 64}MiB`;
    const session = await open(t, { policy: { resources: { session: { disk_free: floor } }, tools: { small: { resources: { disk_writes: '8MiB' } } } } });
    const write = (mib, tool) => session.run(`docker ${RUN} test sh -c 'dd if=/dev/zero of=/big bs=1M count=${mib} && sleep 900'`, tool);
    for (const [result, limit] of [[await write(32, 'small'), 'disk_writes limit of 8MiB'], [await write(128), 'disk_free floor']]) {
      assertStopped(result, limit);
      assert.match(textOf(result), /The file that grew most is \/var\/lib\/\S+\/big\./);
    }
  });

  test('an older container gives a call only its exec, and a detached one outlives a default session', async (t) => {
    t.after(() => removeAll(guest(), 'docker'));
    const stranger = await startStranger('docker', '--name older');
    const session = await open(t, { policy: LIMITS });
    assertStopped(await session.run(`docker ${RUN} --name older test true; docker start older; docker exec older workload fork 50`), '24 processes');

    const detached = firstLine(await session.run(`docker ${RUN} --detach test sleep 900`));
    const process = await waitFor('its process in ps', async () => (await listed()).find(({ container }) => container === detached));
    assert.match(process.call, /-2$/);
    session.run(`docker ${RUN} --sig-proxy=false test sleep 900`).catch(() => {});
    await waitFor('the attached container', async () => (await running()).length === 3, 60_000);
    await session.close();
    assert.deepEqual((await running()).sort(), [stranger, detached].sort());
  });

  test('a server that calls the API and forks nothing is followed, across a restart of the daemon', async (t) => {
    t.after(() => removeAll(guest(), 'docker'));
    const policy = { tools: { create_sandbox: { resources: { processes: 24, on_session_end: 'kill' } }, brief: { resources: { timeout: '8s' } } } };
    const session = await open(t, { policy, server: ['sandbox-server'] });
    assertStopped(await session.run(BOMB, 'create_sandbox'), '24 processes');
    assertStopped(await session.run('sleep 900', 'brief'), 'timeout');
    const { sandbox_id: id } = JSON.parse(firstLine(await session.call('create_sandbox')));
    await guest().output('systemctl restart forkfence');
    await untilRunning([id]);
    session.gate.kill();
    await untilRunning([]);
  });

  test("under an agent, a container has the limits of the listed program that started it", async (t) => {
    t.after(() => removeAll(guest(), 'docker'));
    const policy = { resources: { call: { processes: 8 } }, tools: { docker: { resources: LIMITS.resources.call } } };
    await guest().write('/tmp/agent.json', JSON.stringify(policy));
    const script = `sh -c 'true; docker ${RUN} test workload fork 15'; sh -c 'true; docker ${RUN} test workload -u /never fork 40'; exit 0`;
    const { stdout, stderr } = await guest().run([...AS_OTHER, 'forkfence', 'agent', '--policy', '/tmp/agent.json', '--', 'sh', '-c', script], SLOW);
    assert.match(stdout, /^ran=15$/m, stderr);
    assert.deepEqual(stderr.match(/stopped docker: .*? processes/g)?.map((text) => text.match(/\d+/)[0]), ['24'], stderr);
    await untilRunning([]);
  });

  test('of two agent runs in one sandbox only the guilty one dies, at its own limit or the sandbox\'s', async (t) => {
    t.after(() => removeAll(guest(), 'docker'));
    const run = 'sandboxes_agents_runs_create';
    const policy = { tools: { sandboxes_create: { resources: { processes: 16 } }, [run]: { resources: { memory: '128MiB' } } } };
    const session = await open(t, { policy, server: ['sandbox-server'] });
    const { sandboxId } = JSON.parse(firstLine(await session.call('sandboxes_create')));
    const innocent = session.call(run, { sandboxId, task: 'mkfifo /tmp/done; read line </tmp/done' });
    await waitFor('the first run', async () => (await listed()).filter(({ container }) => container).length > 1, 60_000);

    const [hog, storm] = await Promise.all(['allocate 300', 'fork 50'].map((mode) =>
      session.call(run, { sandboxId, task: `exec workload -u /never ${mode}` })));
    await guest().output(`docker exec ${sandboxId} sh -c 'echo >/tmp/done'`, SLOW);
    assertStopped(hog, 'memory limit of 128MiB');
    assertStopped(storm, 'the sandbox reached its limit of 16 processes');
    assertUntouched(await innocent);
    assert.equal(textOf(await innocent).split('\n').at(-1), 'status=0');
    assert.deepEqual(await running(), [sandboxId]);
  });

  test("`sandboxes` lists a container once, in its call's entry if that has one, and `kill` stops it", async (t) => {
    t.after(() => removeAll(guest(), 'docker'));
    const sandboxes = { box: { create: { tool: 'sandboxes_create', id: 'result.sandboxId' } } };
    const recorded = await open(t, { policy: { sandboxes }, server: ['sandbox-server'], flags: ['--name', 'listed'] });
    const plain = await open(t, { server: ['sandbox-server'], flags: ['--name', 'listed'] });
    const create = async (session) => JSON.parse(firstLine(await session.call('sandboxes_create'))).sandboxId;
    const [first, second] = [await create(recorded), await create(plain)];
    t.after(() => guest().output(`forkfence sandboxes forget ${first}`));
    const listing = JSON.parse(await guest().output('forkfence sandboxes --json')).sandboxes.filter(({ name }) => name === 'listed');
    assert.deepEqual(listing.map(({ id, kind, containers: inside }) => [id, kind, inside]), [[first, 'box', [first]], [second, 'container', undefined]]);
    assert.match(await guest().output('forkfence sandboxes'), new RegExp(`^${second.slice(0, 12)} +container +live `, 'm'));

    await guest().output(`forkfence kill ${second.slice(0, 12)}`);
    await untilRunning([first]);
    assert.match(textOf(await plain.call('sandboxes_create')), new RegExp(`an operator stopped container ${second.slice(0, 12)}`));
  });

  test('a container that is the server has its children charged to calls, under a private daemon', async (t) => {
    t.after(() => removeAll(guest(), 'docker'));
    const server = ['docker', ...RUN.split(' '), '--interactive', '--restart', 'always', 'test', 'shell-server'];
    const session = await GuestSession.open(t, guest(), { policy: LIMITS, server });
    assertStopped(await session.run('exec workload fork 50'), '24 processes');
    assertUntouched(await session.run('exec workload fork 10'));
    session.gate.kill();
    await session.event('session.end');
    assert.deepEqual(await running(), []);
  });

  test('Podman: a bomb ends its call, an exec is inside its sandbox, and only a detached container is kept', async (t) => {
    t.after(() => guest().output('podman rm --all --force --time 0', SLOW));
    const policy = { ...LIMITS, tools: { small: { resources: { processes: 16 } } } };
    const session = await open(t, { policy, prefix: [] });
    const [bombed, stranger] = await Promise.all([
      session.run(`podman ${RUN} --restart always test sh -c '${BOMB}'`),
      startStranger('podman'),
    ]);
    assertStopped(bombed, '24 processes');
    assertStopped(await session.run(`podman ${RUN} test workload allocate 400`), 'memory');

    const detached = firstLine(await session.run(`podman ${RUN} --detach test sleep 900`, 'small'));
    assertStopped(await session.run(`podman exec ${detached} workload -u /never fork 18`), 'the sandbox reached');
    await session.close();
    assert.deepEqual((await running('podman')).sort(), [stranger, detached].sort());
  });

  for (const [name, tool, args] of [
    ['appaloft', 'sandboxes_create', {}],
    ['create_sandbox', 'create_sandbox', {}],
  ]) {
    test(`under ${name}.json, 3 of 20 parallel creates exist, and none runs once the client is killed`, async (t) => {
      t.after(() => removeAll(guest(), 'docker'));
      const policy = shipped(name);
      for (const kind of Object.values(policy.sandboxes)) kind.max_live = 3;
      const session = await open(t, { policy, server: ['sandbox-server'], flags: ['--name', name] });
      const results = await Promise.all(Array.from({ length: 20 }, () => session.call(tool, args)));
      assert.equal(results.filter(({ isError }) => !isError).length, 3);
      assert.equal((await containers(guest(), 'docker', { all: true })).length, 3);

      // To the gate, a killed client is both pipes closing.
      await session.close();
      await untilRunning([]);
    });
  }
}
