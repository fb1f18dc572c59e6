// The manual agrees with the product, and with itself.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { ROOT, Scratch, forkfence, runToEnd } from './lib/index.js';

const DOCS = readdirSync(join(ROOT, 'docs'), { recursive: true }).filter((name) => name.endsWith('.md')).map((name) => `docs/${name}`);
const PAGES = ['README.md', 'CONTRIBUTING.md', ...DOCS];
const read = (page) => readFileSync(join(ROOT, page), 'utf8');
const found = (pattern, pages = PAGES) => pages.flatMap((page) => [...read(page).matchAll(pattern)].map(([, ...parts]) => [page, ...parts]));

test('every policy and every file of options in the manual passes its check', async () => {
  const policies = found(/```(?:json|yaml)\n(.*?)```/gs).filter(([, text]) => !/mcpServers|scrape_configs/.test(text));
  assert.ok(policies.length >= 8);
  for (const [page, text] of policies) {
    const command = text.startsWith('# /etc/forkfence/daemon.yaml\n') ? ['daemon', '--check', '--config'] : ['check'];
    const { status, stderr } = await forkfence([...command, new Scratch().write('policy', text)]);
    assert.equal(status, 0, `${page}: ${stderr}`);
  }
});

test('every flag on a command line in the manual is in that command\'s help', async () => {
  const commands = [...(await forkfence(['--help'])).stdout.matchAll(/^ {2}([a-z]+) /gm)].map(([, name]) => name);
  for (const command of commands) {
    const { stdout: help } = await forkfence([command, '--help']);
    for (const [page, rest] of found(new RegExp(`(?<!kubectl )forkfence ${command} ([^\`|#\n]*)`, 'g'))) {
      for (const flag of rest.split(/(?:^| )-- /)[0].match(/--[a-z-]+/g) ?? [])
        assert.ok(help.includes(flag), `${page}: forkfence ${command} has no ${flag}`);
    }
  }
});

test("the same holds for the kubectl plugin, whose flags after -- are forkfence's", async () => {
  const { stdout: pluginHelp } = await runToEnd([join(ROOT, 'deploy/kubectl/kubectl-forkfence'), '--help']);
  const uses = found(/kubectl forkfence (top|attach|events) ([^`|#\n]*)/g);
  assert.ok(uses.length >= 4);
  for (const [page, command, rest] of uses) {
    const helps = [pluginHelp, (await forkfence([command, '--help'])).stdout];
    for (const [index, part] of rest.split(/(?:^| )-- /).entries())
      for (const flag of part.match(/--[a-z-]+/g) ?? []) assert.ok(helps[index].includes(flag), `${page}: ${command} has no ${flag}`);
  }
});

test('every link leads to a file and a heading, and the README lists every page', () => {
  const slug = (heading) => heading.toLowerCase().replace(/[^\w -]/g, '').replaceAll(' ', '-');
  for (const [page, file, anchor] of found(/\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)/g)) {
    const target = file ? join(dirname(page), file) : page;
    assert.ok(existsSync(join(ROOT, target)), `${page}: no ${target}`);
    const anchors = anchor && [...read(target).matchAll(/^#+ (.*)/gm)].map(([, heading]) => slug(heading));
    assert.ok(!anchor || anchors.includes(anchor), `${page}: no ${target}#${anchor}`);
  }
  for (const page of DOCS) assert.ok(read('README.md').includes(`](${page})`), `the README does not list ${page}`);
});

test('every path, function and struct that the internals name is in the code', () => {
  const pages = PAGES.filter((page) => page === 'CONTRIBUTING.md' || page.startsWith('docs/internals/'));
  const code = ['user', 'bpf']
    .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((name) => `${folder}/${name}`))
    .filter((file) => /\.[ch]$/.test(file))
    .map((file) => read(file).replace(/\/\*.*?\*\//gs, ''))
    .join('\n');
  const named = (pattern) => {
    const names = found(pattern, pages);
    assert.ok(names.length > 0, `no page matches ${pattern}`);
    return names;
  };
  // Prose may end a path with a full stop. A path with a placeholder, such as NAME, is checked up to that.
  const missing = [
    ...named(/(?<![\w/])((?:user|bpf)\/[a-z0-9_./]*[a-z0-9])/g).filter(([, path]) => !existsSync(join(ROOT, path))),
    ...named(/`(\w+)\(\)`/g).filter(([, name]) => !new RegExp(`\\b${name}\\(|BPF_PROG\\(${name}\\b`).test(code)),
    ...named(/`(struct \w+)`/g).filter(([, name]) => !code.includes(`${name} {`)),
  ];
  assert.deepEqual(missing, []);
});

test('each step in the life of a call names only functions that its file has', () => {
  const steps = found(/^\| `([\w/.]+\.[ch])` \|(.*)/gm, ['docs/internals/life-of-a-call.md']);
  assert.ok(steps.length >= 20);
  for (const [, file, text] of steps) {
    for (const [, name] of text.matchAll(/`(\w+)\(\)`/g)) assert.match(read(file), new RegExp(`\\b${name}\\b`), `${file} has no ${name}()`);
  }
});
