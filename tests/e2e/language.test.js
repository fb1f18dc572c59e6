// Rules on arguments and amounts, through the gate, the daemon and its stored state.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  Daemon, NOBODY, PUBLISHED_POLICIES, ROOT, RawSession, Scratch, assertDenied, assertUntouched, clearOfMidnight, forkfence,
  waitFor,
} from './lib/index.js';

const SHOP = join(ROOT, 'tests/fixtures/shop.yaml');

/** Answers with a JSON-RPC error or a failed result if an argument says so, and otherwise with an empty result. */
const SERVER = ['sed', '-u', '-e', 's/"method".*"reject".*/"error":{"code":-32000,"message":"no"}}/',
  '-e', 's/"method".*"fail".*/"result":{"content":[],"isError":true}}/', '-e', 's/"method".*/"result":{"content":[]}}/'];

const open = (t, policy, flags = []) =>
  RawSession.open(t, { server: SERVER, flags: ['--no-probe', '--name', 'shop', '--policy', policy, ...flags] });
const passed = (results) => results.filter(({ isError }) => !isError).length;
const callMany = (session, count, ...call) => Promise.all(Array.from({ length: count }, () => session.call(...call)));

async function assertSpendingCap(t, policy, tool) {
  await clearOfMidnight();
  const session = open(t, policy);
  const charge = (amount) => [tool, { amount, currency: 'usd' }];
  assertDenied(await session.call(...charge(-1)), /args.amount, which is negative/);
  assertDenied(await session.call(...charge(undefined)), /that argument is missing/);
  assertDenied(await session.call(...charge('5000')), /is not a number/);
  assertDenied(await session.call(...charge(50_001)), /requires args.amount lte 50000/);
  assert.equal(passed(await callMany(session, 25, ...charge(50_000))), 20);
  assertDenied(await session.call(...charge(0.5)), /limit of 1000000 in args.amount per UTC day.*Try again in/);
}

test('a daily cap admits exactly 20 charges, and no negative, missing or string amount', (t) =>
  assertSpendingCap(t, SHOP, 'charge'));

const skip = !existsSync(PUBLISHED_POLICIES) && 'PUBLISHED_POLICIES names no copy of them';
test("PolicyLayer's published policies load unchanged", { skip }, async (t) => {
  for (const folder of [PUBLISHED_POLICIES, join(PUBLISHED_POLICIES, 'intercept')]) {
    for (const name of readdirSync(folder).filter((file) => /\.(json|yaml)$/.test(file))) {
      const { status, stderr } = await forkfence(['check', join(folder, name)]);
      assert.equal(status, name.startsWith('invalid_') ? 2 : 0, `${name}: ${stderr}`);
    }
  }
  await assertSpendingCap(t, join(PUBLISHED_POLICIES, 'intercept/doc-stripe.yaml'), 'create_charge');
});

const SPENDING = {
  tools: { work: { rate_limit: '5/hour', limits: [{ counter: 'spent', max: 10, window: 'hour', increment_from: 'args.n' }] } },
};

for (const stored of [false, true]) {
  test(`a JSON-RPC error gives back an amount ${stored ? 'that is stored' : 'in memory'}, and never a call`, async (t) => {
    const scratch = new Scratch();
    const options = [scratch.policy(SPENDING), stored ? ['--state', scratch.path('state')] : []];
    const session = open(t, ...options);
    const reject = (n) => session.request('tools/call', { name: 'work', arguments: { n, then: 'reject' } });

    assert.equal((await reject(10)).error.message, 'no');
    assert.deepEqual((await session.call('work', { n: 4, then: 'fail' })).content, []);
    assertDenied(await session.call('work', { n: 7 }), /limit of 10 in args.n/);
    for (let i = 0; i < 3; i++) assert.equal((await reject(6)).error.message, 'no');
    assertDenied(await session.call('work', { n: 1 }), /5 calls per hour/);
    await session.close();
    assert.equal(passed(await callMany(open(t, ...options), 5, 'work', { n: 2 })), stored ? 3 : 5);
  });
}

test('16 sessions that race on one grant admit exactly its max', async (t) => {
  const scratch = new Scratch();
  const policy = scratch.policy({ all_tools: { limits: [{ counter: 'n', max: 250, window: 'hour', increment_from: 'args.n' }] } });
  const sessions = Array.from({ length: 16 }, () => open(t, policy, ['--state', scratch.path('state'), '--grant', 'team']));
  await Promise.all(sessions.map((session) => session.request('ping')));
  const results = (await Promise.all(sessions.map((session, i) => callMany(session, 20, `tool${i}`, { n: 2.5 })))).flat();
  assert.equal(passed(results), 100);
  results.filter(({ isError }) => isError).forEach((result) => assertDenied(result, /limit of 250/));
});

test("a ceiling's rules on arguments and amounts hold under --observe", async (t) => {
  await clearOfMidnight();
  const cap = {
    name: 'cap',
    conditions: [{ path: 'state._global.sum', op: 'lt', value: 10 }],
    state: { counter: 'sum', window: 'day', increment_from: 'args.n' },
  };
  const policy = { all_tools: { deny_if: [{ path: 'args.force', op: 'eq', value: true }], rules: [cap] } };
  const daemon = await Daemon.open(t, { policy });
  const session = await daemon.session({ uid: NOBODY, flags: ['--observe'] });
  const work = (args) => session.call('work', args);

  assertDenied(await work({ n: 1, force: true }), /ceiling denied work.*args.force eq true/);
  assertDenied(await work({ n: 1, Force: true }), /only by case/);
  assertUntouched(await work({ n: 9 }));
  assertDenied(await work({ n: 1 }), /ceiling denied work.*under 10 in args.n/);
});

test("Intercept's approval rule holds only the calls that match it, until they are approved", async (t) => {
  const conditions = [{ path: 'args.n', op: 'gt', value: 100 }];
  const policy = { tools: { pay: { rules: [{ name: 'large', action: 'require_approval', approval_timeout: '10m', conditions }] } } };
  const daemon = await Daemon.open(t);
  const session = await daemon.session({ policy });
  const large = session.call('pay', { n: 101 });
  const held = await waitFor('a held call', async () =>
    JSON.parse((await daemon.command(['approvals', '--json'])).stdout).approvals[0]);

  assert.deepEqual([held.rule, held.arguments], ['tools.pay.rules.large', { n: 101 }]);
  assertUntouched(await session.call('pay', { n: 100 }));
  assert.equal((await daemon.command(['approve', held.id])).status, 0);
  assertUntouched(await large);
  const { stdout } = await forkfence(['check', new Scratch().policy(policy)]);
  assert.match(stdout, /approval +within 10m, when args\.n gt 100 \(tools\.pay\.rules\.large\)/);
});

test('check says when approval depends on the arguments', async () => {
  const rules = [{ name: 'large', action: 'require_approval', conditions: [{ path: 'args.n', op: 'gt', value: 100 }] }];
  const check = async (tools, ...args) => (await forkfence(['check', new Scratch().policy({ tools }), ...args])).stdout;
  const headings = async (tools) => (await check(tools)).match(/^(tool \w+|unlisted tools): .*/gm);
  const some = 'allow, but some calls need approval';
  assert.deepEqual(await headings({ pay: { rules }, look: {} }), [`tool pay: ${some}`, 'tool look: allow', 'unlisted tools: allow']);
  assert.deepEqual(await headings({ '*': { rules }, look: {}, erase: { action: 'deny' } }),
    [`tool look: ${some}`, 'tool erase: deny', `unlisted tools: ${some}`]);

  const call = async (tool, n) => (await check({ pay: { rules } }, '--call', tool, '--args', JSON.stringify({ n }))).split('\n')[0];
  assert.equal(await call('pay', 100), 'allowed pay: these arguments need no approval');
  assert.equal(await call('pay', 101), 'held for approval: pay');
  assert.equal(await call('look', 101), 'allowed look');
});

test('YAML is told by content, and a byte order mark and CRLF change nothing', async () => {
  const windows = new Scratch().write('policy.json', `\ufeff${readFileSync(SHOP, 'utf8').replaceAll('\n', '\r\n')}`);
  const clean = await forkfence(['check', SHOP]);
  assert.match(clean.stdout, /tool erase: deny\n.*hidden: export_ledger\n/s);
  assert.deepEqual(await forkfence(['check', windows]), clean);
});

test('check explains a tool, and names the rule that decides a call', async () => {
  const { stdout } = await forkfence(['check', SHOP, '--tool', 'charge']);
  assert.match(stdout, /^tool charge: allow\n +require +args.amount lte 50000 .*\n +limit +1000000 in .*\n +limit +500 calls per UTC minute/);

  const held = new Scratch().policy({ tools: { a: { action: 'require_approval', class: 'Destructive', risk: 'high' } } });
  const calls = [
    [SHOP, 'charge', { amount: 1 }, 0, /\nrule: tools.charge\n$/],
    [SHOP, 'charge', { amount: 1e6 }, 1, /Split it\..*\nrule: tools.charge.rules.one charge\n$/],
    [SHOP, 'export_ledger', {}, 1, /\nrule: hide\n$/],
    [SHOP, 'other', {}, 0, /\nrule: default\n$/],
    [held, 'a', {}, 3, /^held for approval: a\n +class +Destructive\n +risk +high\n +approval +within 5m.*\nrule: tools.a.action\n$/s],
  ];
  for (const [policy, tool, args, status, text] of calls) {
    const result = await forkfence(['check', policy, '--call', tool, '--args', JSON.stringify(args)]);
    assert.equal(result.status, status);
    assert.match(result.stdout, text);
  }
});
