/** A generator of numbers from 0 up to 1, which are the same for the same seed. */
export function seeded(seed) {
  let state = seed;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** The same for whole numbers below a bound. */
export function seededBelow(seed) {
  const random = seeded(seed);
  return (bound) => Math.floor(random() * bound);
}
