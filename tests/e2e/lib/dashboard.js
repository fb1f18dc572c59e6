// A daemon's dashboard, over HTTP and in Debian's Chromium.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { Daemon } from './daemon.js';
import { bearer } from './proxy.js';

export const openWatched = (t, { flags = [], ...options } = {}) =>
  Daemon.open(t, { flags: ['--listen', '0', ...flags], ...options });

/** Waits until the page shows `text` in `locator`. */
export const sees = (locator, text) => locator.filter({ hasText: text }).first().waitFor();

/** The parts of a page that tests look at. */
export function partsOf(page) {
  const region = (name) => page.getByRole('region', { name, exact: true });
  return {
    region,
    row: (name, text) => region(name).getByRole('row').filter({ hasText: text }),
    held: (text) => region('Approvals').getByRole('article').filter({ hasText: text }),
    dialog: page.getByRole('dialog'),
    panel: region('Call'),
    /** Shows what an address such as `{view: 'tools'}` chooses. */
    go: (choices) => page.evaluate(`location.hash = ${JSON.stringify(String(new URLSearchParams(choices)))}`),
  };
}

/** A policy for the cloud's stand-in server, with one kind of sandbox. */
export const vmPolicy = (keys) => ({
  sandboxes: {
    vm: {
      create: { tool: 'cloud_sandbox_create', id: 'result.id' },
      destroy: { tool: 'cloud_sandbox_delete', id: 'args.sandbox_id' },
      ...keys,
    },
  },
});

/** What `forkfence dashboard` gives a user. `daemon` needs only a `command`. */
export class Dashboard {
  static async open(daemon, { control, ...options } = {}) {
    const { status, stdout, stderr } = await daemon.command(['dashboard', '--json', ...(control ? ['--control'] : [])], options);
    assert.equal(status, 0, stderr);
    return Object.assign(new Dashboard(), JSON.parse(stdout).dashboards[0]);
  }

  /** Gives `{status, headers, text}`. */
  async request(path, { token = this.token, headers, body, method = body ? 'POST' : 'GET', ca } = {}) {
    const options = { method, ca, agent: false, headers: { ...bearer(token), ...headers } };
    const request = (ca ? https : http).request(this.url + path, options).end(body);
    const [response] = await once(request, 'response');
    return { status: response.statusCode, headers: response.headers, text: await text(response) };
  }

  async get(path) {
    const { status, text } = await this.request(`/api/${path}`);
    assert.equal(status, 200, text);
    return JSON.parse(text);
  }

  decide(id, allow, reason) {
    return this.request('/api/decide', { body: JSON.stringify({ id, allow, reason }) });
  }

  /** Posts to `stop`, `destroy` or `forget`. */
  act(route, target) {
    return this.request(`/api/${route}?${new URLSearchParams({ target })}`, { method: 'POST' });
  }

  /** Follows the link. The page's `complaints` are its errors, its dialogs, and its requests to elsewhere. */
  async browse(t, options) {
    const { chromium } = await import('playwright-core');
    const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
    t.after(() => browser.close());
    const context = await browser.newContext({ viewport: { width: 1360, height: 820 }, ...options });
    context.setDefaultTimeout(15_000);
    const page = Object.assign(await context.newPage(), { complaints: [] });
    page.on('pageerror', (error) => page.complaints.push(error.message));
    page.on('console', (message) => message.type() === 'error' && page.complaints.push(message.text()));
    page.on('dialog', (dialog) => page.complaints.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on('request', (request) => request.url().startsWith(`${this.url}/`) || page.complaints.push(request.url()));
    await page.goto(this.link);
    return page;
  }
}
