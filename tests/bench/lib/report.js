// Rows, and their table. A row is {what, value, unit, baseline?: [label, value], target?: {value?, ratio?, added?}}.
import { availableParallelism, cpus, loadavg, machine, release } from 'node:os';

const digits = (number) => number.toFixed(Math.abs(number) < 100 ? 1 : 0);
const fraction = (ratio) => ratio.toFixed(Math.abs(ratio - 1) < 0.1 ? 3 : 2);
const amount = (number, unit) => `${unit === '%' && number > 0 && number < 2 ? number.toFixed(2) : digits(number)} ${unit}`;

/** What a target may bound: how to get that figure from a row, and how to word its maximum. */
const TARGETS = {
  value: { of: ({ value }) => value, text: (max, unit) => `≤ ${max} ${unit}` },
  ratio: { of: ({ value, baseline }) => value / baseline[1], text: (max) => `ratio ≤ ${max}` },
  added: { of: ({ value, baseline }) => value - baseline[1], text: (max, unit) => `added ≤ ${max} ${unit}` },
};

function judge(row) {
  const verdicts = Object.entries(row.target ?? {}).map(([kind, max]) => {
    const { of, text } = TARGETS[kind];
    return `${text(max, row.unit)}: ${of(row) <= max ? 'met' : 'MISSED'}`;
  });
  return verdicts.join('; ');
}

const COLUMNS = {
  benchmark: (row) => row.name,
  what: (row) => row.what,
  result: (row) => amount(row.value, row.unit),
  baseline: (row) => row.baseline && `${amount(row.baseline[1], row.unit)}, ${row.baseline[0]}`,
  added: (row) => row.baseline && amount(TARGETS.added.of(row), row.unit),
  ratio: (row) => row.baseline && fraction(TARGETS.ratio.of(row)),
  target: judge,
};

export function formatTable(rows) {
  const header = Object.keys(COLUMNS);
  const body = rows.map((row) => Object.values(COLUMNS).map((cell) => cell(row) ?? ''));
  const widths = header.map((title, i) => Math.max(title.length, ...body.map((cells) => cells[i].length)));
  const line = (cells) => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(' | ')} |`;
  return [header, widths.map((width) => '-'.repeat(width)), ...body].map(line).join('\n');
}

export function describeMachine() {
  const kernel = release().match(/^\d+\.\d+/)[0];
  return (
    `${cpus()[0].model}, ${availableParallelism()} CPUs, ${machine()}, Linux ${kernel}, Node ${process.versions.node}; ` +
    `load average ${loadavg()[0].toFixed(1)} at the start.`
  );
}
