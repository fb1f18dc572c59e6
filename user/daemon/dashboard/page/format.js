// Amounts, as a person reads them.

/** @param {number} value */
export const count = (value) => value.toLocaleString('en-US');

/** @param {number} value @param {string} noun @param {string} [plural] */
export const several = (value, noun, plural = `${noun}s`) => `${count(value)} ${value === 1 ? noun : plural}`;

/** @param {number} value */
const short = (value) => Number(value.toFixed(value < 10 ? 1 : 0));

/** @param {number} value */
export function bytes(value) {
  const units = ['KiB', 'MiB', 'GiB', 'TiB'];
  const power = units.findLastIndex((_, i) => i === 0 || value >= 1024 ** (i + 1));
  return value > 0 ? `${short(value / 1024 ** (power + 1))} ${units[power]}` : '0';
}

/** @param {number} value @param {number | null} limit */
export const bytesOf = (value, limit) => (limit === null ? bytes(value) : `${bytes(value)} of ${bytes(limit)}`);

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (seconds >= 2 * 86_400 && seconds % 86_400 === 0) return `${count(seconds / 86_400)} days`;
  if (seconds < 60) return `${short(ms / 1000)} s`;
  const [unit, larger, smaller] = seconds < 3600 ? [1, 'min', 's'] : [60, 'h', 'min'];
  const whole = Math.floor(seconds / unit);
  return `${Math.floor(whole / 60)} ${larger}${whole % 60 ? ` ${whole % 60} ${smaller}` : ''}`;
}

/** @param {number} ms */
export const ago = (ms) => (ms < 1000 ? 'just now' : `${duration(Math.round(ms / 1000) * 1000)} ago`);

const DAY = new Intl.DateTimeFormat(undefined, { year: 'numeric', month: 'short', day: 'numeric' });
const CLOCK = new Intl.DateTimeFormat(undefined, { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });

/** @param {number} time  since 1970, in milliseconds */
export const clock = (time) => CLOCK.format(time);

/** @param {number} time  since 1970, in milliseconds */
export const day = (time) => DAY.format(time);

/** A time with its date, in the browser's time zone. @param {number} time  since 1970, in milliseconds */
export const dateTime = (time) => `${day(time)} ${clock(time)}`;
