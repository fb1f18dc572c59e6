// Processes, known by pid and start time so that a reused pid is never mistaken for them.
import { spawn } from 'node:child_process';
import { readFileSync, readdirSync, readlinkSync } from 'node:fs';
import { waitFor } from './wait.js';

function readStat(pid) {
  try {
    const text = readFileSync(`/proc/${pid}/stat`, 'utf8');
    const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
    const ticks = Number(fields[11]) + Number(fields[12]);
    return { name: text.slice(text.indexOf('(') + 1, text.lastIndexOf(')')), state: fields[0], ppid: Number(fields[1]), ticks, started: fields[19] };
  } catch {
    return undefined;
  }
}

export class Process {
  constructor(pid) {
    this.pid = pid;
    this.started = readStat(pid)?.started;
  }

  /** The workload that was given `-r` with this file, once it is at its peak. */
  static async announced(scratch, name) {
    return new Process(await waitFor(`a pid in ${name}`, () => Number(scratch.read(name))));
  }

  get alive() {
    const stat = readStat(this.pid);
    return stat !== undefined && stat.started === this.started && !'ZX'.includes(stat.state);
  }

  get stopped() {
    return this.alive && readStat(this.pid)?.state === 'T';
  }

  descendants() {
    const all = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
    const parents = all.map((pid) => [Number(pid), readStat(pid)?.ppid]);
    const below = (root) => parents.flatMap(([pid, ppid]) => (ppid === root ? [pid, ...below(pid)] : []));
    return below(this.pid).map((pid) => new Process(pid));
  }

  /** The private daemon that this gate has started, if it has one yet. */
  privateDaemon() {
    return this.descendants().find(({ pid }) => readStat(pid)?.name === 'forkfenced');
  }

  /** Each with its number, what it leads to, and its fdinfo. */
  descriptors() {
    return readdirSync(`/proc/${this.pid}/fd`).flatMap((fd) => {
      try {
        const info = readFileSync(`/proc/${this.pid}/fdinfo/${fd}`, 'utf8');
        return { fd: Number(fd), target: readlinkSync(`/proc/${this.pid}/fd/${fd}`), info };
      } catch (error) {
        if (error.code === 'ENOENT') return [];
        throw error;
      }
    });
  }

  /** The ids of the BPF programs that it has loaded. */
  programIds() {
    return [...new Set(this.descriptors().flatMap(({ info }) => info.match(/^prog_id:\s*(\d+)/m)?.[1] ?? []))];
  }

  /** A number from /proc/PID/status, such as RssAnon in KiB. */
  status(field) {
    return Number(readFileSync(`/proc/${this.pid}/status`, 'utf8').match(new RegExp(`^${field}:\\s*(\\d+)`, 'm'))[1]);
  }

  /** CPU time so far, in hundredths of a second. */
  get ticks() {
    return readStat(this.pid).ticks;
  }

  kill(signal = 'SIGKILL') {
    if (this.alive) process.kill(this.pid, signal);
  }

  gone(timeout = 5000) {
    return waitFor(`process ${this.pid} to end`, () => !this.alive, timeout);
  }
}

/** Runs a command to its end, and gives `{status, signal, stdout, stderr}`. */
export function runToEnd([program, ...args], { input = '', ...options } = {}) {
  const child = spawn(program, args, { timeout: 60_000, killSignal: 'SIGKILL', ...options });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'])
    child[stream].setEncoding('utf8').on('data', (text) => (output[stream] += text));
  child.stdin.on('error', () => {}).end(input);
  return new Promise((resolve, reject) => {
    child.on('error', reject);
    child.on('close', (status, signal) => resolve({ status, signal, ...output }));
  });
}
