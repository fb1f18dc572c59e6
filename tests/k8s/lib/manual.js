import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../e2e/lib/index.js';

const PAGE = readFileSync(join(ROOT, 'docs/guide/kubernetes.md'), 'utf8');

/** The shell blocks that docs/guide/kubernetes.md prints under a heading. */
export function printed(heading) {
  const section = PAGE.split(/^#+ /m).find((text) => text.startsWith(`${heading}\n`));
  assert.ok(section, `docs/guide/kubernetes.md has no heading "${heading}"`);
  return [...section.matchAll(/^```sh\n(.*?)^```$/gms)].map((block) => block[1]);
}
