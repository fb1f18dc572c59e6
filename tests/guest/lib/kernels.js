// The kernels on which the probe is tested.
import { describeGuest } from './suite.js';

/** `mechanism` is the one that the daemon chooses there, or that `env` forces. */
const KERNELS = [
  { version: '6.1', mechanism: 'fmod_ret' },
  { version: '6.12', mechanism: 'fmod_ret' },
  { version: '6.1', mechanism: 'sys_exit', env: { FORKFENCE_MECHANISM: 'sys_exit' } },
  { version: '7', mechanism: 'fmod_ret' },
  { version: '6.1', arm64: true, mechanism: 'sys_exit' },
  { version: '6.12', arm64: true, mechanism: 'fmod_ret' },
];

/**
 * A suite for each kernel, with a boot of its own. `define` gets what describeGuest gives it, and the kernel's row.
 * Give that row's `env` to whatever loads the probe. If GUEST_KERNELS is set, only the suites whose names match it run.
 * `options` has more options of each boot.
 */
export function describeKernels(define, options) {
  for (const row of KERNELS) {
    const name = `Linux ${row.version} on ${row.arm64 ? 'arm64' : 'x86-64'} with ${row.mechanism}`;
    const kernel = row.arm64 ? `${row.version}-arm64` : row.version;
    if (name.match(process.env.GUEST_KERNELS ?? ''))
      describeGuest(name, { kernel, append: 'forkfence.bombs', ...options }, (guest) => define(guest, row));
  }
}
