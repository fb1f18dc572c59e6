import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../e2e/lib/index.js';

const PAGES = ['kubernetes', 'without-the-chart'].map((name) => readFileSync(join(ROOT, `docs/guide/${name}.md`), 'utf8'));

/** The shell blocks that the two pages about Kubernetes print under a heading. */
export function printed(heading) {
  const section = PAGES.flatMap((page) => page.split(/^#+ /m)).find((text) => text.startsWith(`${heading}\n`));
  assert.ok(section, `no page about Kubernetes has the heading "${heading}"`);
  return [...section.matchAll(/^```sh\n(.*?)^```$/gms)].map((block) => block[1]);
}
