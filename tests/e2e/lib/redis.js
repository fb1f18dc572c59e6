// A redis-server of a test's own, on loopback.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { Process } from './process.js';
import { Scratch } from './scratch.js';
import { waitFor } from './wait.js';

export class Redis {
  /** `settings` are further arguments of the server. */
  static async open(t, settings = []) {
    const placeholder = createServer().listen(0, '127.0.0.1');
    await once(placeholder, 'listening');
    const redis = new Redis(placeholder.address().port, settings);
    await once(placeholder.close(), 'close');
    t.after(() => redis.process.kill());
    await redis.start();
    return redis;
  }

  constructor(port, settings) {
    this.port = port;
    this.url = `redis://127.0.0.1:${port}`;
    this.args = ['--bind', '127.0.0.1', '--port', `${port}`, '--dir', new Scratch().directory, '--appendonly', 'yes', ...settings];
  }

  async start() {
    // The package redis-tools has the server's program without its service. The name that it runs under picks its job.
    const child = spawn('redis-check-rdb', this.args, { argv0: 'redis-server', stdio: ['ignore', 'pipe', 'inherit'] });
    let log = '';
    child.stdout.on('data', (data) => (log += data));
    this.process = new Process(child.pid);
    await waitFor('redis-server to be ready', () => log.includes('Ready to accept'));
  }

  async stop() {
    this.process.kill('SIGTERM');
    await this.process.gone();
  }

  /** Gives the lines of redis-cli's answer. */
  ask(...args) {
    return execFileSync('redis-cli', ['-h', '127.0.0.1', '-p', `${this.port}`, ...args], { encoding: 'utf8' }).trim().split('\n');
  }
}
