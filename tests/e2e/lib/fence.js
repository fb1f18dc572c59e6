// The command line of one fenced session, and the files that go with it.
import { Audit, readJsonLines } from './audit.js';
import { FIXTURE_SERVER, FORKFENCE } from './paths.js';
import { runToEnd } from './process.js';
import { Scratch } from './scratch.js';

/** Runs forkfence to its end. */
export const forkfence = (args, options) => runToEnd([FORKFENCE, ...args], options);

export class Fence {
  /**
   * @param policy  an object, or the path of a file
   * @param flags   more options for `forkfence run`
   * @param server  its command line; by default the fixture server, recording, with `serverFlags`
   * @param audit   false for no audit log
   * @param direct  true to start the server without forkfence
   */
  constructor({ policy, flags = [], server, serverFlags = [], audit = true, direct, scratch, env } = {}) {
    this.scratch = scratch ?? new Scratch();
    this.audit = new Audit(this.scratch.path('audit.jsonl'));
    this.env = { ...process.env, ...env };
    this.stderr = '';
    this.server = server ?? [...FIXTURE_SERVER, '--record', this.scratch.path('received'), ...serverFlags];
    this.flags = [
      ...(policy ? ['--policy', typeof policy === 'string' ? policy : this.scratch.policy(policy)] : []),
      ...(audit ? ['--audit', this.audit.path] : []),
      ...flags,
    ];
    this.argv = direct ? this.server : [FORKFENCE, 'run', ...this.flags, '--', ...this.server];
  }

  /** The bytes that reached the fixture server. */
  receivedText() {
    return this.scratch.read('received');
  }

  /** The `params` of the tool calls that reached the fixture server. */
  receivedCalls() {
    const messages = readJsonLines(this.scratch.path('received')).flat();
    return messages.filter(({ method }) => method === 'tools/call').map(({ params }) => params);
  }
}
