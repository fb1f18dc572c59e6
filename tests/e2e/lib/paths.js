// Where the product, the fixtures and the real servers are.
import { readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = resolve(fileURLToPath(import.meta.url), '../../../..');
export const FORKFENCE = resolve(ROOT, process.env.FORKFENCE ?? 'build/forkfence');
export const WORKLOAD = resolve(ROOT, process.env.WORKLOAD ?? 'build/fixtures/workload');
export const WRITER = resolve(WORKLOAD, '../writer');
export const ENROL = resolve(WORKLOAD, '../enrol');
export const CENSUS = resolve(WORKLOAD, '../census');
export const SOAK_SERVER = resolve(WORKLOAD, '../soak-server');
export const SHELL_SERVER = resolve(WORKLOAD, '../shell-server');
export const LOADED = resolve(WORKLOAD, '../loaded');
/** A Python that has the official MCP SDK. `scripts/setup test` installs it. */
export const SDK_PYTHON = join(ROOT, 'build/tools/python/bin/python');

const node = (script) => [process.execPath, resolve(ROOT, script)];

export const FIXTURE_SERVER = node('tests/fixtures/server.js');
/** A server that starts at once, and answers every request with an empty result. */
export const ECHO_SERVER = ['sed', '-u', 's/"method".*/"result":{"content":[]}}/'];
export const MODERN_SERVER = node('tests/fixtures/modern-server.js');
export const COMMANDS_SERVER = node('node_modules/mcp-server-commands/build/index.js');
export const EVERYTHING_SERVER = node('node_modules/@modelcontextprotocol/server-everything/dist/index.js');
export const taskServer = (era) => [...node('tests/fixtures/task-server.js'), era];
export const listServer = (options) => [...node('tests/fixtures/list-server.js'), JSON.stringify(options)];

export const READY_POLICIES = readdirSync(join(ROOT, 'policies'))
  .filter((name) => !name.endsWith('.schema.json'))
  .map((name) => join(ROOT, 'policies', name));
/** Where a copy of PolicyLayer's published policies may lie. The project ships none. */
export const PUBLISHED_POLICIES = process.env.PUBLISHED_POLICIES ?? join(ROOT, '../shared/policies');
