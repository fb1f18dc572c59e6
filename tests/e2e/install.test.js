import assert from 'node:assert/strict';
import { existsSync, readFileSync, readdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import {
  COMMANDS_SERVER, FORKFENCE, ROOT, Scratch, assertStopped, assertUntouched, forkfence, runToEnd, workload,
} from './lib/index.js';

const make = (...args) => runToEnd(['make', '-C', ROOT, ...args], { env: { ...process.env, MAKEFLAGS: '' } });

async function install() {
  const scratch = new Scratch();
  const staging = scratch.path('staging area');
  // -o keeps root from rebuilding anything in a user's checkout.
  const flags = ['-o', 'all', `BUILD=${dirname(FORKFENCE)}`, 'PREFIX=/opt/fence', `DESTDIR=${staging}`];
  const result = await make('install', ...flags);
  assert.equal(result.status, 0, result.stderr);
  return { scratch, flags, path: (name) => join(staging, 'opt/fence', name) };
}

/** Each command that the binary's help lists, with the options that its own help lists. */
async function commandsAndOptions() {
  const listed = async (args, pattern) => (await forkfence([...args, '--help'])).stdout.match(pattern);
  const commands = await listed([], /(?<=^ {2})[a-z]+/gm);
  assert.ok(commands.includes('run'));
  return Promise.all(commands.map(async (command) => [command, await listed([command], /(?<=^ +)--[a-z-]+/gm)]));
}

test('install and uninstall honour PREFIX and DESTDIR', async () => {
  const { flags, path } = await install();
  assert.match((await runToEnd([path('bin/forkfence'), '--version'])).stdout, /^forkfence /);
  assert.deepEqual(readdirSync(path('share/forkfence/policies')), readdirSync(join(ROOT, 'policies')));
  assert.deepEqual(readdirSync(path('share/forkfence/examples')), ['alerts.yaml', 'daemon.yaml', 'grafana-dashboard.json', 'policy.yaml']);
  assert.match(readFileSync(path('lib/systemd/system/forkfence.service'), 'utf8'),
    /^ExecStart=\/opt\/fence\/bin\/forkfence daemon$/m);

  assert.equal((await make('uninstall', ...flags)).status, 0);
  assert.deepEqual(readdirSync(path(''), { recursive: true }).filter((name) => statSync(path(name)).isFile()), []);
  assert.ok(!existsSync(path('share/forkfence')));
});

test('the installed binary and policy stop a fork storm from outside the checkout', async (t) => {
  const { scratch, path } = await install();
  const client = new Client({ name: 'forkfence-tests', version: '1' });
  t.after(() => client.close());
  await client.connect(new StdioClientTransport({
    command: path('bin/forkfence'),
    args: ['run', '--policy', path('share/forkfence/policies/shell.json'), '--limit', 'processes=10',
      '--audit', 'audit.jsonl', '--', ...COMMANDS_SERVER],
    cwd: scratch.path(''),
  }));
  const run = (command) => client.callTool({ name: 'run_command', arguments: { command } });

  assertStopped(await run(workload('fork 50')), 'processes');
  assertUntouched(await run(workload('fork 5')));
});

test('the man page formats without a warning, and has an entry for every option of every command', async () => {
  const { path } = await install();
  const page = await runToEnd(['man', '--warnings', '-l', path('share/man/man1/forkfence.1')],
    { env: { ...process.env, LC_ALL: 'C', MANWIDTH: '100' } });
  assert.equal(page.stderr, '');
  assert.match(page.stdout, /\/opt\/fence\/share\/forkfence\/policies/);

  const sections = page.stdout.split(/^ {3}(?=[a-z])/m);
  for (const [command, options] of await commandsAndOptions()) {
    const section = sections.find((text) => text.startsWith(`${command}\n`));
    for (const option of options) assert.match(section, new RegExp(`^ +${option}\\b`, 'm'));
  }
});

const SHELLS = {
  'bash --norc': (path) => `. /usr/share/bash-completion/bash_completion; bind 'set show-all-if-ambiguous on'; \
    . '${path('share/bash-completion/completions/forkfence')}'`,
  'zsh -f': (path) => `fpath=('${path('share/zsh/site-functions')}' $fpath); bindkey -e; unsetopt list_ambiguous; \
    autoload compinit; compinit -u -D`,
};

for (const [shell, setup] of Object.entries(SHELLS)) {
  test(`${shell} completes every command and option, files, and the server's command`, async () => {
    const { scratch, path } = await install();
    const options = { cwd: path('share/forkfence/policies'), env: { PATH: `${path('bin')}:/usr/bin`, HOME: scratch.path('') } };
    const complete = async (line) =>
      (await runToEnd(['zsh', join(ROOT, 'tests/fixtures/complete.zsh'), shell, setup(path), line], options)).stdout;

    const commands = await complete('forkfence ');
    for (const [command, names] of await commandsAndOptions()) {
      assert.match(commands, new RegExp(`\\s${command}\\s`));
      const offered = await complete(`forkfence ${command} --`);
      for (const name of names) assert.ok(offered.includes(name), `${command} ${name} is not in: ${offered}`);
    }
    assert.match(await complete('forkfence run --policy sh'), /shell\.json/);
    assert.match(await complete('forkfence hook i'), /install/);
    assert.match(await complete('forkfence hook install gemini --'), /--system/);
    assert.match(await complete('forkfence check sh'), /shell\.json/);
    assert.match(await complete('forkfence run --observe -- whoam'), /whoami/);
  });
}

test('make points to scripts/setup when a library is missing', async () => {
  const result = await make(`BUILD=${new Scratch().path('build')}`, 'LIBRARIES=no-such-library');
  assert.notEqual(result.status, 0);
  assert.match(result.stderr, /run scripts\/setup/);
});
