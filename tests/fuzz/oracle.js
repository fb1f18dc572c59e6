// How a Node server reads a line. Each line of input is one in hex, and gets its reading as an answer.
//
// A reading has, for each message: `call` or `other`, its id, tool and arguments, and the id that it cancels.
// A string is <UTF-8 in hex>, a number #its bits, true, false and null their initials, and members are sorted.
import { createInterface } from 'node:readline';

function spell(value) {
  if (typeof value === 'string') return `<${Buffer.from(value).toString('hex')}>`;
  if (typeof value === 'number') {
    const bits = Buffer.alloc(8);
    bits.writeDoubleBE(Number.isFinite(value) ? value : Infinity);
    return `#${bits.toString('hex')}`;
  }
  if (Array.isArray(value)) return `[${value.map(spell).join('')}]`;
  if (value instanceof Object) return `{${Object.entries(value).map((pair) => pair.map(spell).join('')).sort().join('')}}`;
  return String(value ?? null)[0];
}

function read({ method, id, params }) {
  const call = method === 'tools/call';
  const cancelled = method === 'notifications/cancelled' ? params?.requestId : null;
  const parts = [method === undefined ? null : id, call ? params.name : null, call ? params.arguments : null, cancelled];
  return (call ? 'call' : 'other') + parts.map(spell).join('');
}

createInterface({ input: process.stdin }).on('line', (hex) => {
  try {
    console.log([JSON.parse(Buffer.from(hex, 'hex').toString())].flat().map(read).join(''));
  } catch (error) {
    console.log(error.name);
  }
});
