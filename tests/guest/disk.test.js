// `disk_writes` and `disk_free` on the file systems that the host's tests lack.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { assertBetween, assertStoppedAt, diskImage } from '../e2e/lib/disk.js';
import { GuestSession, assertStopped, assertUntouched, describeGuest } from './lib/index.js';

const LIMIT = 'disk_writes limit of 64MiB';
const drive = (image) => ['-drive', `file=${image},format=raw,if=virtio,cache=unsafe`];
const options = {
  kernel: '6.12',
  modules: ['xfs', 'overlay'],
  // With reflinks, copy_file_range() shares blocks and writes nothing.
  qemu: [...drive(diskImage(256)), ...drive(diskImage(512, ['mkfs.xfs', '-q', '-m', 'reflink=0']))],
  prepare: (guest) => guest.output(`mkdir /xfs /merged /disk/lower /disk/upper /disk/work && mount -t xfs /dev/vdb /xfs &&
    mount -t overlay -o lowerdir=/disk/lower,upperdir=/disk/upper,workdir=/disk/work overlay /merged`),
};

describeGuest('disks on Linux 6.12', options, (guest) => describe('in one session', () => {
  const policy = { resources: { call: { disk_writes: '64MiB' }, session: { disk_free: '48MiB' } } };
  const mibIn = async (directory) => parseInt(await guest().output(['du', '-sk', directory]), 10) / 1024;
  let session;
  before(async () => (session = await GuestSession.open(null, guest(), { policy })));
  after(() => session?.close());

  // Through an overlay the page cache is that of the file in the upper directory, so that one is named.
  for (const [name, directory, stored] of [['XFS', '/xfs', '/xfs'], ['overlayfs', '/merged', '/disk/upper']]) {
    const clear = () => guest().output(`rm -f ${directory}/*`);
    const size = async (...files) => (await guest().output(`cd ${directory} && stat -c %s ${files.join(' ')}`)).trim().split('\n')
      .reduce((sum, bytes) => sum + bytes / 2 ** 20, 0);

    // This is first, because XFS frees the room of deleted files in the background.
    test(`on ${name}, the floor catches fallocate, and \`rm\` then runs`, async () => {
      const [blocks, block] = (await guest().output(['stat', '-f', '-c', '%a %S', directory])).split(' ').map(Number);
      const mib = Math.floor(blocks * block / 2 ** 20) - 24;
      assertStoppedAt(await session.run(`exec writer fallocate ${mib} ${directory}/big`), 'disk_free floor of 48MiB', `${stored}/big`);
      assertUntouched(await session.run(`rm ${directory}/big`));
      assert.equal(await guest().output(['ls', directory]), '');
      await guest().until(`sync; test $(stat -f -c %a ${directory}) -gt ${Math.floor(blocks * 0.9)}`);
    });

    test(`on ${name}, a limit of 64 MiB stops each kind of writer by 72 MiB`, async () => {
      for (const way of ['write', 'once', 'map', 'direct', 'copy']) {
        const result = await session.run(`exec writer ${way} 100 ${directory}/${way}`);
        assertStoppedAt(result, LIMIT, `${way === 'direct' ? directory : stored}/${way}`);
        // XFS reserves room beyond the end of a file that grows, and a mapped file has its size from the start.
        assertBetween(await (way === 'map' ? mibIn(stored) : size(way)), 63, 72);
        await clear();
      }
    });

    test(`on ${name}, eight small writers are stopped by their sum`, async () => {
      assertStopped(await session.run(`for i in 1 2 3 4 5 6 7 8; do writer pages 20 ${directory}/$i & done; wait`), LIMIT);
      assertBetween(await size('*'), 63, 72);
      await clear();
    });

    test(`on ${name}, rewriting one block and short-lived temporary files are not stopped`, async () => {
      assertUntouched(await session.run(`writer rewrite 72 ${directory}/block && writer temporary 96 ${directory}/file`));
      await clear();
    });
  }
}));
