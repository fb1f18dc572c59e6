// What the tests of disks share: tests/fixtures/writer.c, and a small file system of the test's own.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, statSync, truncateSync } from 'node:fs';
import { assertStopped, notesOf } from './result.js';
import { Scratch } from './scratch.js';

export { WRITER } from './paths.js';

export const MIB = 2 ** 20;

/** The room that the files take on their disk. */
export const mibOnDisk = (...paths) => paths.reduce((sum, path) => sum + statSync(path).blocks * 512, 0) / MIB;

export function assertBetween(value, least, most) {
  assert.ok(value >= least && value <= most, `${value} is not between ${least} and ${most}`);
}

/** The result tells of a stop at `limit`, and names the file. */
export function assertStoppedAt(result, limit, file) {
  assertStopped(result, limit);
  assert.equal(notesOf(result).join().match(/The file that grew most is (.*?)\. /)?.[1], file, notesOf(result).join());
}

/** The path of a new image, which `mkfs` has formatted. */
export function diskImage(mib, mkfs = ['mkfs.ext4', '-q', '-b', '4096', '-m', '0']) {
  const image = new Scratch().write('image');
  truncateSync(image, mib * MIB);
  execFileSync(mkfs[0], [...mkfs.slice(1), image], { env: { PATH: `${process.env.PATH}:/usr/sbin` }, stdio: 'pipe' });
  return image;
}

/** Mounts an empty ext4 of 128 MiB until the test ends, and gives its directory. */
export function smallFileSystem(t, directory = new Scratch().path('small')) {
  mkdirSync(directory);
  execFileSync('mount', ['-o', 'loop', diskImage(128), directory]);
  t.after(() => execFileSync('umount', ['--lazy', directory]));
  chmodSync(directory, 0o777);
  return directory;
}
