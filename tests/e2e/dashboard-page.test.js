import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Dashboard, openWatched } from './lib/dashboard.js';
import { COMMANDS_SERVER, assertDenied, assertStopped, assertUntouched, workload } from './lib/index.js';

const HOSTILE = '<img src=x onerror=alert(1)><b>\x1b[31m\u202e';
const SHOWN = '<img src=x onerror=alert(1)><b>\\x1b[31m\\u202e';

test('the dashboard in Chromium', async (t) => {
  const daemon = await openWatched(t);
  const dashboard = await Dashboard.open(daemon);
  const page = await dashboard.browse(t);
  const region = (name) => page.getByRole('region', { name, exact: true });
  const row = (text) => region('Calls').getByRole('row').filter({ hasText: text });
  const sees = (locator, text) => locator.filter({ hasText: text }).waitFor();

  await t.test('a fork storm appears, and its call shows the tree, the evidence and the limit', async () => {
    const shell = await daemon.session({ server: COMMANDS_SERVER, policy: { resources: { call: { processes: 16 } } } });
    await sees(region('Calls'), 'No calls yet');
    const storm = shell.run(workload('fork 200', shell.scratch, { after: 'go' }));
    await sees(row('run_command'), /Running.*1 \/ 16/);
    await row('run_command').click();
    await sees(region('Call').locator('.tree'), /workload .* fork 200.*running$/);
    shell.scratch.write('go');
    assertStopped(await storm, 'processes');
    await sees(row('run_command'), /Stoppedprocesses.*16 \/ 16/);

    await sees(region('Call'), /reached its limit of 16 processes/);
    await sees(region('Call').locator('.tree > li'), /workload .* fork 200.*\d+ ×forked, with no exec/);
    await sees(region('Call'), '16 processes in all');
    await sees(region('Call'), /Why they are charged to this call(alone|match)/);
    await region('Call').getByRole('img', { name: 'Processes: peak 16, limit 16' }).waitFor();
    await region('Call').getByRole('img', { name: /^Memory: peak \d/ }).waitFor();
    await page.keyboard.press('Escape');
    await sees(region('Sessions'), 'mcp-server-commands');
  });

  const session = await daemon.session({
    policy: { default: 'deny', tools: { risky: { action: 'require_approval' }, [HOSTILE]: {} } },
    flags: ['--name', '<i>server</i>'],
  });

  await t.test('one held call is approved, and another denied with a reason', async () => {
    const approved = session.call('risky', { which: 'first' });
    const denied = session.call('risky', { which: '<script>second' });
    const held = (text) => region('Approvals').getByRole('article').filter({ hasText: text });
    await held('{"which":"<script>second"}').getByRole('textbox').fill('Not today.');
    await held('first').getByRole('button', { name: 'Approve' }).click();
    assertUntouched(await approved);
    await sees(region('Approvals'), '1 call awaits approval');
    await held('second').getByRole('button', { name: 'Deny' }).click();
    assertDenied(await denied, /Not today\./);
    await region('Approvals').waitFor({ state: 'detached' });
    assert.deepEqual(session.receivedCalls().map((call) => call.arguments), [{ which: 'first' }]);
  });

  await t.test('markup and escape codes stay text, in a tool, a server and a command line', async () => {
    await session.call(HOSTILE, { steps: [{ run: ['/bin/true', HOSTILE] }] });
    assertDenied(await session.call('unlisted'));
    await sees(region('Denials by rule').getByRole('row'), /default<i>server<\/i>.*1$/);
    await row(SHOWN).click();
    await sees(region('Call').getByRole('heading', { level: 2 }), SHOWN);
    await sees(region('Call').locator('.tree'), `/bin/true ${SHOWN}`);
    assert.equal(await page.locator('main :is(img, b, i, script)').count(), 0);
    await page.getByRole('link', { name: 'Tools', exact: true }).click();
    await sees(page.getByRole('row'), /^risky.*Needs approval/);
    await page.getByRole('cell', { name: SHOWN, exact: true }).waitFor();
    assert.equal(await page.locator('main :is(img, b, i, script)').count(), 0);
    assert.deepEqual(page.complaints, []);
  });

  await t.test('the link works once, the tab keeps working, and a daemon that has gone is said to have', async () => {
    const other = await page.context().newPage();
    await other.goto(dashboard.link);
    await sees(other.getByRole('main'), 'this link has been used');
    await other.close();
    assert.doesNotMatch(page.url(), /ticket/);
    await page.reload();
    await sees(page.getByRole('row'), /^risky/);
    await daemon.stop();
    await sees(page.getByRole('alert'), 'The daemon does not answer');
    await daemon.start();
  });
});
