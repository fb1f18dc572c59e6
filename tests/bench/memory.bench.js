// The memory of a gate and its private daemon, after they have done some work.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { echo, openCounted } from './lib/echo.js';
import { field, readProc, resident, sum, unshared } from './lib/usage.js';

const CALLS = 2000;

function kernelMemory(daemon) {
  const infos = readdirSync(`/proc/${daemon.pid}/fdinfo`).map((fd) => readProc(daemon, `fdinfo/${fd}`));
  return sum(infos.filter((info) => /^memlock:/m.test(info)).map((info) => field(info, 'memlock'))) / 2 ** 20;
}

export default async function (t) {
  const session = await openCounted(t);
  for (let i = 0; i < CALLS; i++) await echo(session);

  const { gate } = session;
  const family = gate.descendants();
  const daemon = gate.privateDaemon();
  const server = family.find((member) => member.pid !== daemon?.pid);
  assert.ok(daemon && family.length === 2, 'expected a daemon and a server under the gate');

  const rows = (kind, size, targets) => [
    { what: `gate, ${kind}`, value: size(gate), target: targets.gate },
    { what: `daemon, ${kind}`, value: size(daemon) },
    {
      what: `both and the server, ${kind}`,
      value: sum([gate, ...family].map(size)),
      baseline: ['server', size(server)],
      target: targets.both,
    },
  ];
  return [
    ...rows('RSS', resident, { both: { added: 12 } }),
    ...rows('private', unshared, { gate: { value: 3 } }),
    { what: "the probe's maps and programs", value: kernelMemory(daemon) },
  ].map((row) => ({ ...row, unit: 'MiB' }));
}
