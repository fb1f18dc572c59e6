// A command on a terminal of tmux's, in a server of the test's own.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { Process } from './process.js';
import { Scratch } from './scratch.js';
import { waitFor } from './wait.js';
import { shellQuote } from './workload.js';

// The shell notes the terminal's modes before and after, and stays for a while so that the screen can be read.
const SCRIPT = `echo before; stty -g >before; trap : INT
sh -c 'echo $$ >pid; exec "$@"' - "$@"; status=$?
stty -g >after; echo "status $status"; exec sleep 60`;

export class Terminal {
  scratch = new Scratch();

  constructor(t, argv, { columns = 80, rows = 24, env = {} } = {}) {
    const variables = Object.entries({ LC_ALL: 'C.UTF-8', NO_COLOR: '', ...env }).map((pair) => pair.join('='));
    this.tmux('new-session', '-d', '-x', `${columns}`, '-y', `${rows}`, '-c', this.scratch.directory,
      `exec ${shellQuote(['env', ...variables, 'sh', '-c', SCRIPT, '-', ...argv])}`);
    this.server = new Process(Number(this.tmux('display-message', '-p', '#{pid}')));
    t.after(() => this.close());
  }

  tmux(...args) {
    return execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', this.scratch.path('tmux'), ...args], { encoding: 'utf8' });
  }

  press(...keys) {
    this.tmux('send-keys', ...keys);
  }

  /** What is on the screen; with '-e', styles too. */
  text(...flags) {
    return this.tmux('capture-pane', '-p', ...flags);
  }

  /** Waits until the screen fits a pattern or a predicate, and gives it. */
  async shows(wanted, timeout) {
    const fits = wanted instanceof RegExp ? (text) => wanted.test(text) : wanted;
    let text;
    await waitFor('the screen', () => fits((text = this.text())), timeout)
      .catch(() => assert.fail(`expected ${wanted} on:\n${text}`));
    if (process.env.SHOW_SCREENS) console.log(text);
    return text;
  }

  process() {
    return Process.announced(this.scratch, 'pid');
  }

  /** Waits for the command to end with this status, and to have left the terminal as it found it. */
  async restored(status) {
    const text = await this.shows(/^status \d+$/m);
    assert.match(text, new RegExp(`^before\n[^]*^status ${status}$`, 'm'));
    assert.equal(this.scratch.read('after'), this.scratch.read('before'));
    assert.equal(this.tmux('display-message', '-p', '#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}'), '0 1 0\n');
    return text;
  }

  close() {
    this.server.kill('SIGTERM');
    return this.server.gone();
  }
}
