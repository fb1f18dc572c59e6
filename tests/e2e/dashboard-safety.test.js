// No click on the dashboard does what the person did not mean, and what they need is on the screen.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Dashboard, openWatched, partsOf, sees } from './lib/dashboard.js';
import { assertDenied, assertUntouched, waitFor } from './lib/index.js';

test('clicking on the page', async (t) => {
  const daemon = await openWatched(t);
  const dashboard = await Dashboard.open(daemon, { control: true });
  const page = await dashboard.browse(t, { locale: 'en-US', timezoneId: 'UTC' });
  const { region, row, held, dialog, panel } = partsOf(page);
  const session = await daemon.session({ policy: { tools: { risky: { action: 'require_approval' } } } });
  const button = (where, name) => where.getByRole('button', { name });
  const heldIds = async () => (await dashboard.get('overview')).approvals.map(({ id }) => id);

  /** Waits until a button takes clicks, and puts the pointer on it. */
  async function aimAt(target) {
    await target.click({ trial: true });
    const { x, y, width, height } = await target.boundingBox();
    await page.mouse.move(x + width / 2, y + height / 2);
    return { x, y };
  }

  async function clickHere(clickCount) {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
  }

  async function assertOnScreen(locator) {
    const { x, y, width, height } = await locator.boundingBox();
    const screen = page.viewportSize();
    assert.ok(x >= 0 && y >= 0 && x + width <= screen.width && y + height <= screen.height, `it is at ${x}, ${y}`);
  }

  /** Gives a function that waits for the button's first change of place, and says whether it was disabled then. */
  async function watchMove(target) {
    const watch = await target.evaluateHandle((element) => {
      const { y } = element.getBoundingClientRect();
      const moved = new Promise((resolve) => new globalThis.MutationObserver(() => {
        if (element.getBoundingClientRect().y !== y) resolve(element.disabled);
      }).observe(element.ownerDocument.body, { subtree: true, childList: true }));
      return { moved };
    });
    return () => watch.evaluate(({ moved }) => moved);
  }

  await t.test('the second click of a double click on Approve does nothing to what has moved under it', async () => {
    const [first, second] = ['one', 'two'].map((which) => session.call('risky', { which }));
    await held('two').waitFor();
    const place = await aimAt(button(held('"one"'), 'Approve'));
    await clickHere(1);
    assertUntouched(await first);
    await held('"one"').waitFor({ state: 'detached' });
    assert.deepEqual(await aimAt(button(held('two'), 'Approve')), place);
    await clickHere(2);
    await button(held('two'), 'Deny').click();
    assertDenied(await second);

    await region('Approvals').waitFor({ state: 'detached' });
    await row('Calls', 'Denied').hover();
    const address = page.url();
    await clickHere(2);
    assert.equal(await page.evaluate('location.href'), address);
  });

  await t.test('a button that something else has moved takes no click at first', async () => {
    const stop = button(region('Sessions'), /^Stop/);
    await aimAt(stop);
    const wasDisabled = await watchMove(stop);
    const call = session.call('risky');
    assert.equal(await wasDisabled(), true);
    await dashboard.decide((await heldIds())[0], false);
    assertDenied(await call);
    await region('Approvals').waitFor({ state: 'detached' });
  });

  await t.test('neither a double click nor Enter confirms a question', async () => {
    await button(region('Sessions'), /^Stop/).dblclick();
    await aimAt(button(dialog, 'Stop'));
    await page.keyboard.press('Enter');
    await clickHere(2);
    await button(dialog, 'Cancel').click();
    await dialog.waitFor({ state: 'hidden' });
    assertUntouched(await session.call('work'));
    assert.deepEqual(daemon.audit.events('kill'), []);
  });

  await t.test('a Deny that has lost a race says, in view, that the call ran', async () => {
    await page.setViewportSize({ width: 1360, height: 400 });
    const calls = ['a', 'b', 'c', 'd', 'last'].map((which) => session.call('risky', { which }));
    await held('last').waitFor();
    const ids = await heldIds();
    await page.route('**/api/decide', async (route) => {
      await dashboard.decide(ids.at(-1), true);
      await calls.at(-1);
      await route.continue();
    }, { times: 1 });
    await button(held('last'), 'Deny').click();
    await sees(page.getByRole('alert'), `Could not deny the call ${ids.at(-1)} of risky: uid 0 approved it first, and the call ran.`);
    assert.ok(await page.evaluate('scrollY') > 0);
    await assertOnScreen(page.getByRole('alert'));
    await button(page.getByRole('alert'), 'Dismiss').click();
    await page.getByRole('alert').waitFor({ state: 'detached' });
    for (const id of ids.slice(0, -1)) await dashboard.decide(id, false);
    await Promise.all(calls);
  });

  await t.test("a call's panel opens on the screen, however narrow that is", async () => {
    for (let i = 0; i < 30; i++) await session.call('filler');
    await row('Calls', 'filler').nth(29).waitFor();
    for (const width of [1360, 1100, 400]) {
      await page.setViewportSize({ width, height: 700 });
      await row('Calls', 'risky').last().getByRole('link').click();
      await assertOnScreen(panel.getByRole('heading', { level: 2 }));
      await assertOnScreen(panel.getByRole('link', { name: 'Close' }));
      await page.keyboard.press('Escape');
      await panel.waitFor({ state: 'detached' });
    }
  });

  await t.test('50 KB of arguments leave the buttons in reach, and can all be read', async () => {
    const call = session.call('risky', { text: `${'word '.repeat(10_000)}THE END` });
    await sees(held('THE END'), /These are 50,0\d\d characters/);
    for (const width of [400, 1360]) {
      await page.setViewportSize({ width, height: 700 });
      await page.evaluate('scrollTo(0, 0)');
      for (const name of ['Approve', 'Deny']) await assertOnScreen(button(held('THE END'), name));
    }
    await held('THE END').locator('pre').press('End');
    await waitFor('the end of the arguments', () =>
      held('THE END').locator('pre').evaluate((box) => box.scrollTop + box.clientHeight >= box.scrollHeight - 1));
    await button(held('THE END'), 'Approve').click();
    assertUntouched(await call);
  });

  await t.test('a time has its date', async () => {
    const [{ date }] = (await dashboard.get('overview')).calls;
    const day = new Date(date).toLocaleDateString('en-US', { dateStyle: 'medium', timeZone: 'UTC' });
    const clock = new Date(date).toISOString().slice(11, 19);
    await row('Calls', 'risky').filter({ hasText: `${clock} ${day}` }).first().click();
    await sees(panel, `Started${day} ${clock}`);
  });
});
