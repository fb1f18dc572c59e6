// A command in a guest. The messages are those of tests/fixtures/guest-agent.c.
import { constants } from 'node:os';
import { PassThrough, Writable } from 'node:stream';

export const KIND = { stdin: 0, stdout: 1, stderr: 2, exit: 3, spawn: 4, signal: 5, ready: 6 };

const signalName = (number) => Object.keys(constants.signals).find((name) => constants.signals[name] === number);

export class Command {
  stdout = new PassThrough();
  stderr = new PassThrough();
  /** All that the two streams have carried so far. */
  output = { stdout: '', stderr: '' };
  #send;
  #resolve = {};

  constructor(send) {
    const arrival = (kind) => new Promise((resolve) => (this.#resolve[kind] = resolve));
    this.#send = send;
    this.stdin = new Writable({
      write: (bytes, _, done) => done(void (bytes.length && send(KIND.stdin, 0, bytes))),
      final: (done) => done(void send(KIND.stdin)),
    });
    /** Gives the pid in the guest. */
    this.started = arrival(KIND.spawn);
    /** Gives `{status, signal}`. */
    this.exited = arrival(KIND.exit).then((status) =>
      status & 0x7f ? { status: null, signal: signalName(status & 0x7f) } : { status: status >> 8, signal: null },
    );
    /** Gives `{status, signal, stdout, stderr}` once the streams have ended too. */
    this.closed = Promise.all([this.exited, arrival(KIND.stdout), arrival(KIND.stderr)]).then(([exit]) => ({
      ...exit,
      ...this.output,
    }));
    for (const name of ['stdout', 'stderr'])
      this[name].setEncoding('utf8').on('data', (text) => (this.output[name] += text)).on('end', this.#resolve[KIND[name]]);
  }

  kill(signal = 'SIGKILL') {
    this.#send(KIND.signal, constants.signals[signal]);
  }

  receive(kind, value, bytes) {
    const stream = { [KIND.stdout]: this.stdout, [KIND.stderr]: this.stderr }[kind];
    if (!stream) this.#resolve[kind](value);
    else if (bytes.length) stream.write(bytes);
    else stream.end();
  }
}
