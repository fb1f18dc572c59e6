// A QEMU guest without a network, driven from the host.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { FORKFENCE, ROOT, Scratch, waitFor } from '../../e2e/lib/index.js';
import { Command, KIND } from './command.js';

const HEADER = 16;
const BUILD = dirname(FORKFENCE);
const X86_64 = { qemu: 'qemu-system-x86_64', machine: '-cpu Nehalem -smp 2', append: 'console=ttyS0', build: BUILD };
const ARM64 = {
  qemu: 'qemu-system-aarch64',
  // An arm64 kernel flushes the TLBs of all CPUs at once, and QEMU stops them all for that, many times in each fork.
  machine: '-machine virt -cpu neoverse-n1 -smp 1',
  // With page table isolation, which mitigations=off leaves on here, QEMU flushes its TLB at every system call.
  append: 'console=ttyAMA0 kpti=0',
  build: join(BUILD, 'arm64'),
};

/** Runs a part of scripts/guest, and gives the path that it prints. */
export const guestPart = (...args) => runPart(args);

const runPart = (args, env) =>
  execFileSync(join(ROOT, 'scripts/guest'), args, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'], env: { ...process.env, ...env } }).trim();

export class Guest {
  #commands = new Map();
  #unread = Buffer.alloc(0);
  #scratch = new Scratch();
  #shown = 0;

  /**
   * The caller stops it.
   * @param kernel    a name from scripts/guest.d/kernel, such as '6.12' or '6.1-arm64'
   * @param disk      a raw ext4 image whose systemd is to run; the guest's writes to it are thrown away
   * @param programs  what /usr/local/bin gets beside the fixtures, by default forkfence
   * @param modules   more modules of the kernel to load
   * @param append    more of the kernel's command line
   * @param qemu      more arguments of QEMU
   * @param prepare   a function that gets the guest once it is up
   */
  static async boot({ kernel = '6.1', disk, programs, modules = [], memory = 1024, append = '', qemu = [], prepare } = {}) {
    const guest = new Guest();
    const target = kernel.endsWith('-arm64') ? ARM64 : X86_64;
    const built = (path) => join(target.build, path);
    const fixtures = ['fixtures/workload', ...readdirSync(built('guest')).map((name) => `guest/${name}`)].map(built);
    programs ??= [built('forkfence')];
    const ready = new Promise((resolve) => guest.#commands.set(0, { receive: resolve }));
    guest.#start([
      join(guestPart('qemu'), target.qemu),
      ...`-accel tcg ${target.machine} -nic none -nodefaults -display none -no-reboot`.split(' '),
      ...['-m', String(memory), '-serial', `file:${guest.#scratch.path('console')}`],
      ...['-kernel', join(guestPart('kernel', kernel), 'vmlinuz')],
      ...['-initrd', runPart(['initramfs', kernel, guest.#scratch.path('initramfs'), ...fixtures, ...programs], { GUEST_MODULES: modules.join(' ') })],
      ...['-append', `${target.append} loglevel=5 panic=-1 mitigations=off cryptomgr.notests no_timer_check ${append}`],
      ...'-device virtio-serial-pci -chardev stdio,id=agent,signal=off -device virtserialport,chardev=agent'.split(' '),
      ...(disk ? ['-drive', `file=${disk},format=raw,if=virtio,snapshot=on`] : []),
      ...qemu,
    ]);
    try {
      await guest.within('the guest to boot', ready, disk ? 240_000 : 90_000);
      await prepare?.(guest);
    } catch (error) {
      await guest.stop();
      throw error;
    }
    return guest;
  }

  #start(argv) {
    this.qemu = spawn('setpriv', ['--pdeathsig', 'KILL', ...argv], {
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    this.qemu.stdin.on('error', () => {});
    this.qemu.stdout.on('data', (bytes) => this.#receive(bytes));
    this.stopped = new Promise((resolve) => this.qemu.on('close', resolve));
  }

  #receive(bytes) {
    this.#unread = Buffer.concat([this.#unread, bytes]);
    while (this.#unread.length >= HEADER) {
      const [kind, id, value, length] = [0, 4, 8, 12].map((at) => this.#unread.readUInt32LE(at));
      if (this.#unread.length < HEADER + length) return;
      this.#commands.get(id).receive(kind, value, this.#unread.subarray(HEADER, HEADER + length));
      this.#unread = this.#unread.subarray(HEADER + length);
    }
  }

  get console() {
    return this.#scratch.read('console');
  }

  /** What the console has shown since the last time. */
  consoleNews() {
    const news = this.console.slice(this.#shown);
    this.#shown += news.length;
    return news;
  }

  /** Awaits `promise`, and fails with the console if that takes too long or the guest dies. */
  async within(what, promise, timeout = 60_000) {
    let timer;
    const late = new Promise((resolve) => (timer = setTimeout(resolve, timeout, `${timeout} ms passed`)));
    const failed = Promise.race([late, this.stopped.then(() => 'the guest stopped')]).then((reason) => {
      throw new Error(`${reason} while waiting for ${what}; the console:\n${this.console.slice(-8000)}`);
    });
    return Promise.race([promise, failed]).finally(() => clearTimeout(timer));
  }

  /** Starts an argv, or a string with sh. */
  spawn(argv, { uid = 0, env = {} } = {}) {
    const id = this.#commands.size;
    const send = (kind, value = 0, bytes = Buffer.alloc(0)) =>
      this.qemu.stdin.write(Buffer.concat([Buffer.from(Uint32Array.of(kind, id, value, bytes.length).buffer), bytes]));
    const settings = Object.entries(env).map(([name, value]) => `${name}=${value}`);
    const words = typeof argv === 'string' ? ['sh', '-c', argv] : argv;
    const command = new Command(send);
    this.#commands.set(id, command);
    send(KIND.spawn, uid, Buffer.from([...(settings.length ? ['env', ...settings] : []), ...words, ''].join('\0')));
    return command;
  }

  /** Runs a command to its end, and gives `{status, signal, stdout, stderr}`. */
  run(argv, { input = '', timeout, ...options } = {}) {
    const command = this.spawn(argv, options);
    command.stdin.end(input);
    return this.within(String(argv), command.closed, timeout);
  }

  /** The output of a command that must succeed. */
  async output(argv, options) {
    const { status, signal, stdout, stderr } = await this.run(argv, options);
    assert.equal(signal ?? status, 0, `${argv} ended with ${signal ?? status}:\n${stdout}${stderr}`);
    return stdout;
  }

  /** Repeats a command until it succeeds, and gives its output. */
  async until(argv, { timeout = 60_000, ...options } = {}) {
    let result;
    await waitFor(String(argv), async () => (result = await this.run(argv, options)).status === 0, timeout);
    return result.stdout;
  }

  async write(path, input, options) {
    await this.output(['sh', '-c', 'cat >"$0"', path], { input, ...options });
    return path;
  }

  async stop() {
    this.qemu.kill('SIGKILL');
    await this.stopped;
  }
}
