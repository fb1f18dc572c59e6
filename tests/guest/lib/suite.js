import { after, afterEach, before, describe } from 'node:test';
import { Guest } from './guest.js';

/**
 * A suite that shares one boot. `define` gets a function that gives the guest inside a test. Whatever the
 * console shows during a test, such as a kernel's warning, is reported with that test.
 */
export function describeGuest(name, options, define) {
  describe(name, () => {
    let guest;
    before(async () => {
      guest = await Guest.boot(options);
      guest.consoleNews();
    });
    afterEach((t) => {
      const news = guest?.consoleNews().trim();
      if (news) t.diagnostic(`console:\n${news}`);
    });
    after(() => guest?.stop());
    define(() => guest);
  });
}
