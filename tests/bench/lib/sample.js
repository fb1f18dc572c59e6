// Taking samples of several variants, so that a change in the machine's load falls on all of them alike.

/** The value that a `fraction` of the samples do not exceed. */
export function quantile(samples, fraction) {
  return [...samples].sort((a, b) => a - b)[Math.ceil(samples.length * fraction) - 1];
}

export const median = (samples) => quantile(samples, 0.5);

/** How long `action` takes, in milliseconds. */
export async function timed(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/**
 * Gives each variant, a function that returns one sample, a turn of `batch` samples in every round.
 * The first turn rotates, and `warmUp` more rounds at the start are discarded. Returns the samples by variant.
 */
export async function interleave(variants, { rounds, warmUp, batch = 1 }) {
  const names = Object.keys(variants);
  const samples = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < warmUp + rounds; round++) {
    for (const turn of names.keys()) {
      const name = names[(round + turn) % names.length];
      for (let i = 0; i < batch; i++) {
        const sample = await variants[name]();
        if (round >= warmUp) samples[name].push(sample);
      }
    }
  }
  return samples;
}
