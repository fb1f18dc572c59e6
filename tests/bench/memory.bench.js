// The memory of a gate and its private daemon, after they have done some work.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { echo, openCounted } from './lib/echo.js';

const CALLS = 2000;

const readProc = ({ pid }, name) => readFileSync(`/proc/${pid}/${name}`, 'utf8');
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const field = (text, key) => Number(text.match(new RegExp(`^${key}:\\s+(\\d+)`, 'm'))[1]);

function rollup(member, ...keys) {
  const text = readProc(member, 'smaps_rollup');
  return sum(keys.map((key) => field(text, key))) / 1024;
}

const resident = (member) => rollup(member, 'Rss');
const unshared = (member) => rollup(member, 'Private_Clean', 'Private_Dirty');

function kernelMemory(daemon) {
  const infos = readdirSync(`/proc/${daemon.pid}/fdinfo`).map((fd) => readProc(daemon, `fdinfo/${fd}`));
  return sum(infos.filter((info) => /^memlock:/m.test(info)).map((info) => field(info, 'memlock'))) / 2 ** 20;
}

export default async function (t) {
  const session = await openCounted(t);
  for (let i = 0; i < CALLS; i++) await echo(session);

  const { gate } = session;
  const family = gate.descendants();
  const daemon = family.find((member) => readProc(member, 'comm') === 'forkfenced\n');
  const server = family.find((member) => member !== daemon);
  assert.ok(daemon && family.length === 2, 'expected a daemon and a server under the gate');

  const rows = (kind, size, target) => [
    { what: `gate, ${kind}`, value: size(gate) },
    { what: `daemon, ${kind}`, value: size(daemon) },
    {
      what: `both and the server, ${kind}`,
      value: sum([gate, ...family].map(size)),
      baseline: ['server', size(server)],
      target,
    },
  ];
  return [
    ...rows('RSS', resident, { added: 12 }),
    ...rows('private', unshared),
    { what: "the probe's maps and programs", value: kernelMemory(daemon) },
  ].map((row) => ({ ...row, unit: 'MiB' }));
}
