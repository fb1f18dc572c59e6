// Policies and client configs that were written for or by the release mean the same to this build.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { FIXTURE_SERVER, FORKFENCE, ROOT, Scratch, runToEnd } from '../e2e/lib/index.js';
import { RELEASED, RELEASE_TREE, captures, missing, output, readReleased } from './lib/release.js';

const EVERY_KEY = join(ROOT, 'tests/compat/every-key.json');

function* objectsOf(value) {
  if (typeof value !== 'object' || value === null) return;
  if (!Array.isArray(value)) yield value;
  for (const inner of Object.values(value)) yield* objectsOf(inner);
}

/** This build may say more than the release, but it must repeat every name and number. */
async function assertCheckedAlike(...args) {
  const [released, current] = await Promise.all([RELEASED, FORKFENCE].map((program) => runToEnd([program, 'check', ...args])));
  const words = ({ stdout }) => stdout.match(/\w+(?:\.\w+)*/g) ?? [];
  assert.notEqual(released.status, 2, released.stderr);
  assert.equal(current.status, released.status, `check ${args.join(' ')}: ${current.stderr}${current.stdout}`);
  assert.deepEqual(missing(words(released), words(current)), [], `check ${args.join(' ')}:\n${released.stdout}\n${current.stdout}`);
  return released.status;
}

test("the release's ready policies load whole", async () => {
  const names = readdirSync(join(RELEASE_TREE, 'policies')).filter((name) => !name.endsWith('.schema.json'));
  assert.notEqual(names.length, 0);
  for (const name of names) {
    const path = join(RELEASE_TREE, 'policies', name);
    await assertCheckedAlike(path);
    for (const tool of Object.keys(JSON.parse(readFileSync(path, 'utf8')).tools ?? {})) await assertCheckedAlike(path, '--tool', tool);
  }
});

test("the policies in the release's manual, and one that its init wrote, load whole", async () => {
  const pages = readdirSync(join(RELEASE_TREE, 'docs')).filter((name) => name.endsWith('.md')).map((name) => `docs/${name}`);
  const texts = captures(['README.md', ...pages].map(readReleased).join('\n'), /```(?:json|yaml)\n(.*?)```/gs)
    .filter((text) => !/mcpServers|scrape_configs/.test(text));
  assert.notEqual(texts.length, 0);
  texts.push(await output(RELEASED, 'init', '--', ...FIXTURE_SERVER, '--tools', 'get_file,write_file,run_command,delete_all'));
  for (const text of texts) await assertCheckedAlike(new Scratch().write('policy', text));
});

test("a policy with every key and operator of the release's schema loads whole", async () => {
  const schema = JSON.parse(readReleased('policies/policy.schema.json'));
  const policy = JSON.parse(readFileSync(EVERY_KEY, 'utf8'));
  const keys = [...objectsOf(schema)].flatMap(({ properties = {} }) => Object.keys(properties)).filter((key) => key !== '*');
  assert.deepEqual(missing(keys, [...objectsOf(policy)].flatMap(Object.keys)), []);
  assert.deepEqual(missing(schema.definitions.op.enum, [...objectsOf(policy)].map(({ op }) => op)), []);

  await assertCheckedAlike(EVERY_KEY);
  for (const tool of Object.keys(policy.tools)) await assertCheckedAlike(EVERY_KEY, '--tool', tool);
});

test('that policy decides each call as it did, by the same rule', async () => {
  const fetch = (more) => ['fetch', { url: 'https://example.com/', file: '/srv/a', method: 'GET', ...more }];
  const decide = ([tool, args = {}]) => assertCheckedAlike(EVERY_KEY, '--call', tool, '--args', JSON.stringify(args));
  const denied = [
    ['hidden'], ['unlisted'], ['wipe'], ['legacy'], ['refund', { cents: 403 }],
    ...[
      { url: 'https://example.org/' }, { file: '/etc/a' }, { method: 'POST' }, { method: 'PUT', size: 10 }, { mode: 'odd' }, { tier: 3 },
      { size: -1 }, { size: 100 }, { file: '/srv/a.key' }, { file: '/srv/secret' }, { token: '' }, { size: 62 },
    ].map(fetch),
  ];
  for (const call of [fetch({ size: 61 }), ['refund', { cents: 402 }], ['create']]) assert.equal(await decide(call), 0, call[0]);
  for (const call of denied) assert.equal(await decide(call), 1, JSON.stringify(call));
  assert.equal(await decide(['deploy']), 3);
});

test("a client's config that the release wrapped is given back to the byte", async () => {
  const scratch = new Scratch();
  const original = '{\n  "mcpServers": {\n    "shell": {"command": "npx", "args": ["mcp-server-commands"]}\n  }\n}\n';
  const config = scratch.write('config.json', original);
  await output(RELEASED, 'wrap', '--write', '--policy', EVERY_KEY, '--limit', 'processes=9', config);
  assert.notEqual(scratch.read('config.json'), original);
  await output(FORKFENCE, 'wrap', '--write', '--undo', config);
  assert.equal(scratch.read('config.json'), original);
});
