import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import Ajv from 'ajv';
import { READY_POLICIES, ROOT, Scratch, forkfence } from './lib/index.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const schema = JSON.parse(read('policies/policy.schema.json'));
const validate = new Ajv({ allowUnionTypes: true }).compile(schema);
const scratch = new Scratch();

const condition = () => ({ path: 'args.a', op: 'lte', value: 1 });
const host = { processes: 1, threads: 1, spawn_rate: 1, memory: '1 GB', on_limit: 'refuse' };
const session = { ...host, cpus: 1, cpu_time: 1, timeout: '1m', concurrent_calls: 1, on_session_end: 'keep' };
const FULL = {
  $schema: 'policy.schema.json', version: '1', description: 'd', default: 'deny', hide: ['h'], helpers: ['x'],
  resources: {
    host: { ...host, disk_writes: '1GiB/hour', disk_free: '5%', on_limit: 'wait', max_wait: '5m' }, user: host,
    session: { ...session, idle_timeout: '1h', shutdown_grace: 5, disk_writes: 1, disk_free: 2 ** 30, max_wait: 1 },
    call: { ...session, on_return: 'kill', reply_timeout: 1, disk_writes: '1GiB' },
  },
  fence: [
    { agents: 'all', users: 'a' }, { program: '/p', as: 'server', groups: [1] }, { users: ['a'] },
    { pods: { labels: { 'example.com/l': 'on' }, namespaces: ['n'] } },
  ],
  overrides: [
    { users: 0, groups: 'g', resources: { call: {}, session: {}, user: {} } }, { users: 'a', resources: {} },
    { namespaces: 'n', resources: {} },
  ],
  all_tools: { rate_limit: '1/day' },
  sandboxes: {
    vm: {
      create: { tool: 'c', args: {}, id: 'result.id', id_pattern: 'x' }, destroy: { tool: 'd', id: 'args.id', from_create: { zone: 'args.zone' } },
      max_live: 1, ttl: '1h', idle_ttl: '1m', max_time: { max: '8h', window: 'day' }, on_session_end: 'destroy', gone_if: 'x', failed_if: 'x',
    },
    browser: { create: [{ tool: 'open' }, { tool: 'go', first_use: true }], destroy: { tool: 'close' }, on_session_end: 'destroy' },
  },
  tools: {
    t: {
      action: 'require_approval', reason: 'r', approval_timeout: '1m', class: 'Read', risk: 'low', serial: true,
      resources: {},
      rate_limit: { max: 1, window: 1, on_deny: 'o' },
      require: [{ ...condition(), on_deny: 'o' }],
      deny_if: [{ conditions: [condition()], on_deny: 'o' }],
      limits: [{ counter: 'c', max: 1, window: 'day', scope: 'global', increment_from: 'args.a', when: [condition()], on_deny: 'o' }],
      rules: [
        { name: 'n', action: 'deny', on_deny: 'o' },
        { name: 'n', action: 'require_approval', approval_timeout: '1m', conditions: [condition()] },
        { name: 'n', rate_limit: '1/day' },
        { name: 'n', conditions: [condition()], state: { counter: 'c', window: 'day', increment: 1, increment_from: 'args.a' } },
      ],
    },
  },
};

function* objectsOf(value) {
  if (typeof value !== 'object') return;
  if (!Array.isArray(value)) yield value;
  for (const inner of Object.values(value)) yield* objectsOf(inner);
}

async function assertAgreement(policy, change) {
  const { status, stderr } = await forkfence(['check', scratch.write('policy', JSON.stringify(policy))]);
  assert.equal(validate(policy), status === 0, `${change}: ${stderr || JSON.stringify(validate.errors)}`);
}

test("the schema has the keys and operators of the loader's tables, and no others", () => {
  const namesIn = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
  const sources = readdirSync(join(ROOT, 'user/policy')).map((name) => read(`user/policy/${name}`)).join('');
  const loaded = namesIn(sources, /\{"([$\w]+)", \.(?:load = (?!NULL)|quantity|lenient)/g);
  const described = [...objectsOf(schema)].flatMap(({ properties = {} }) => Object.keys(properties));
  const used = [...objectsOf(FULL)].flatMap(Object.keys);

  assert.deepEqual(new Set(described), new Set([...loaded, '*']));
  assert.deepEqual(loaded.filter((key) => !used.includes(key)), []);
  assert.deepEqual(schema.definitions.op.enum, namesIn(read('user/policy/operator.c'), /^ {4}\{"(\w+)",/gm));
});

test('the schema and the loader agree when any key is dropped, added or given another type', async () => {
  const policy = JSON.parse(JSON.stringify(FULL));
  assert.ok(validate(policy), JSON.stringify(validate.errors));
  await assertAgreement(policy, 'nothing');
  for (const object of objectsOf(policy)) {
    for (const key of [...Object.keys(object), 'unheard_of']) {
      const value = object[key];
      object[key] = true;
      await assertAgreement(policy, `${key} is true`);
      delete object[key];
      await assertAgreement(policy, `${key} is dropped`);
      if (value !== undefined) object[key] = value;
    }
  }
});

test('the ready policies fit the schema', () => {
  for (const path of READY_POLICIES) assert.ok(validate(JSON.parse(readFileSync(path, 'utf8'))), path);
});
