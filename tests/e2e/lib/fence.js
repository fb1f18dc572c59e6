// The command line of one fenced session, and the files that go with it.
import { Audit, readJsonLines } from './audit.js';
import { FIXTURE_SERVER, FORKFENCE } from './paths.js';
import { runToEnd } from './process.js';
import { Scratch } from './scratch.js';
import { asUser, forAnyone } from './user.js';
import { workloadArgv } from './workload.js';

/** Runs forkfence to its end. */
export const forkfence = (args, options) => runToEnd([FORKFENCE, ...args], options);

export class Fence {
  /**
   * @param policy  an object, or the path of a file
   * @param flags   more options for `forkfence run`
   * @param server  its command line; by default the fixture server, recording, with `serverFlags`
   * @param audit   false for no audit log
   * @param direct  true to start the server without forkfence
   * @param daemon  a Daemon to use in place of a private one
   * @param uid     the user who runs it all
   * @param program another build of forkfence
   */
  constructor({
    policy, flags = [], server, serverFlags = [], audit = true, direct, scratch, env, daemon, uid, program = FORKFENCE,
  } = {}) {
    this.program = program;
    this.scratch = scratch ?? new Scratch(uid);
    this.audit = daemon?.audit ?? new Audit(this.scratch.path('audit.jsonl'));
    this.env = { ...process.env, ...env };
    this.stderr = '';
    this.server = server ?? [...FIXTURE_SERVER, '--record', this.scratch.path('received'), ...serverFlags];
    this.flags = [
      ...(policy ? ['--policy', typeof policy === 'string' ? policy : this.scratch.policy(policy)] : []),
      ...(daemon ? ['--socket', daemon.socket] : []),
      ...(audit && !daemon ? ['--audit', this.audit.path] : []),
      ...flags,
    ];
    this.argv = asUser(uid, direct ? this.server : [program, 'run', ...this.flags, '--', ...this.server]);
  }

  /** A call of the fixture server that runs a command line. */
  launch(argv, options) {
    return this.call('work', { steps: [{ run: forAnyone(argv) }] }, options);
  }

  /** The same for a workload, whose `files` are in this session's scratch. */
  work(mode, files, options) {
    return this.launch(workloadArgv(mode, this.scratch, files), options);
  }

  /** The same, answered at once. */
  background(mode, files) {
    return this.call('work', { steps: [{ start: forAnyone(workloadArgv(mode, this.scratch, files)) }] });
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
