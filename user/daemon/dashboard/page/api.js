// The daemon's answers. Their texts come with control and direction characters spelled as escapes.

/**
 * @typedef {{now: number, peak: number, limit: number | null, owner: string | null, observed: boolean}} Gauge
 * @typedef {{name: string, value: string, owner: string, ceiling: boolean, observed: boolean, lowest?: boolean,
 *   kind?: string}} Limit
 * @typedef {{processes: number, memory_bytes: number, disk_write_bytes?: number | null}} Usage
 * @typedef {{processes: number | null, memory_bytes: number | null, disk_write_bytes: number | null}} Limits
 *
 * @typedef {{id: string, name: string, grant: string, uid: number, command: string[], state: string,
 *   date: number, observe: boolean, usage: Usage | null, limits: Limits | null}} Session
 * @typedef {{id: string, session: string, name: string, grant: string, tool: string, state: string,
 *   rule: string | null, command: string | null, limit: string | null, observed: boolean, over: boolean,
 *   date: number, ago_ms: number, waited_ms: number, duration_ms: number, processes?: Gauge,
 *   memory?: Gauge, written?: Gauge}} Row
 * @typedef {{rule: string, name: string, observed: boolean, count: number, ago_ms: number, call: string}} Denial
 * @typedef {{id: string, name: string, grant: string, uid: number, tool: string, rule: string,
 *   remaining_ms: number, truncated: boolean, arguments: string}} Approval
 * @typedef {{id: string, session: string, name: string, tool: string, waiting: string, waits_for: string | null,
 *   waited_ms: number}} WaitingCall
 * @typedef {{version: string, uid: number, may_approve: boolean, may_control: boolean, has_history: boolean,
 *   started: number,
 *   totals: Usage & {sessions: number, approvals: number, waiting: number}, counts: Record<string, number>,
 *   sessions: Session[], calls: Row[], denials: Denial[], approvals: Approval[], waiting: WaitingCall[]}} Overview
 *
 * @typedef {{pid: number, ppid: number, command: string | null, evidence: string, memory_bytes?: number,
 *   status?: number, signal?: number}} Process
 * @typedef {{ms: number, processes: number, memory: number}} Point
 * @typedef {Row & {tree: Process[], left_out: number, missed_start: boolean, was_queued: boolean,
 *   trace: Point[], risk: string | null, stopped: string | null,
 *   told: string | null, was_told: boolean, binding: Limit[], cpu_ms: number, room_wait_ms: number,
 *   waited_for: string | null, approval: {outcome: string, uid: number | null, reason: string | null} | null,
 *   breach: {limit: string, action: string, level: string} | null}} Call
 *
 * @typedef {{session: string, name: string, grant: string, uid: number, observe: boolean, tool: string,
 *   class: string | null, risk: string | null, guess: string | null, action: string | null, rules: string[],
 *   ceiling_action: string | null, ceiling_rules: string[], binding: Limit[]}} Tool
 * @typedef {{tools: Tool[], left_out: number}} Tools
 *
 * @typedef {{id: string | null, kind: string, state: string, name: string, grant: string, call: string | null,
 *   target: string | null, uid: number, ceiling: boolean, container?: boolean, age_ms: number,
 *   remaining_ms: number | null, reason: string | null, failures: number, error: string | null, next?: string,
 *   retry_ms?: number}} Sandbox
 * @typedef {{sandboxes: Sandbox[], total: number, fault: string | null}} Sandboxes
 *
 * @typedef {{is_behind: boolean, fault?: string}} Coverage
 * @typedef {{id: string, state: string, user: string, name: string, tool: string, grant: string | null, pod: string | null,
 *   date: number, duration_ms: number | null, cpu_ms: number | null, peak_processes: number | null,
 *   peak_memory_bytes: number | null, disk_write_bytes: number | null, rule: string | null, command: string | null,
 *   approval: string | null, decider: number | null, reason: string | null, limit: string | null, message: string | null,
 *   killer: number | null}} PastCall
 * @typedef {Coverage & {calls: PastCall[], has_older: boolean, total: number, begins: number, kept_ms: number,
 *   kept_bytes: number, users: string[], servers: string[], tools: string[]}} Found
 * @typedef {{calls: number, denied: number, stopped: number, cpu_ms: number, peak_processes: number,
 *   peak_memory_bytes: number, disk_write_bytes: number, sandbox_ms: number}} Sums
 * @typedef {Coverage & {since: string, until: string, begins: string | null, open_sandboxes: number, total: Sums,
 *   groups: (Sums & {name: string | null})[], step_ms?: number, steps?: Sums[]}} Report
 */

const REQUEST_TIMEOUT_MS = 10_000;
const HISTORY_WAIT_MS = 1000;
const STATUS_UNAVAILABLE = 503;

export class Refusal extends Error {
  /** @param {number} status @param {string} cause */
  constructor(status, cause) {
    super(cause.trim());
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} [options] @param {string | null} [secret] */
async function request(path, options, secret = sessionStorage.getItem('token')) {
  if (!secret || !/^\w+$/.test(secret)) throw new Refusal(401, '');
  const headers = { Authorization: `Bearer ${secret}` };
  const response = await fetch(`api/${path}`, { ...options, headers, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response;
}

/** @param {string} path @param {Record<string, string>} [query] */
const get = async (path, query) => (await request(`${path}?${new URLSearchParams(query)}`)).json();

/** @param {string} ticket */
export async function logIn(ticket) {
  sessionStorage.setItem('token', await (await request('login', { method: 'POST' }, ticket)).text());
}

/** @param {string} show @param {string} session @returns {Promise<Overview>} */
export const getOverview = (show, session) => get('overview', { show, session });

/**
 * @param {Record<string, string>} query
 * @returns {Promise<Call | PastCall & {is_past: true} | null>} null if the daemon does not remember the call
 */
export const getCall = (query) => get('call', query).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

/** @param {Record<string, string>} query @returns {Promise<Found>} */
export const getHistory = (query) => get('history', query);

/** @param {Record<string, string>} query @returns {Promise<Report>} */
export const getReport = (query) => get('report', query);

/**
 * For a question that may go to the history, which costs the daemon more than others do and can be busy for seconds.
 * While the query stays the same, the function that this gives repeats a whole answer for `lifeMs`. It waits only
 * briefly for a new answer, so that the rest of the page stays live, and then gives the last one or throws.
 * @template {object | null} T
 * @param {(query: Record<string, string>) => Promise<T>} ask
 * @param {number} lifeMs
 */
export function reusing(ask, lifeMs) {
  /** @type {{key: string, until: number, asking?: Promise<void>, answer?: Promise<T>} | null} */
  let last = null;
  return async (/** @type {Record<string, string>} */ query) => {
    const key = JSON.stringify(query);
    const own = (last = last?.key === key ? last : { key, until: 0 });
    if (performance.now() >= own.until) {
      const answer = ask(query);
      const keep = (/** @type {number} */ ms) => void Object.assign(own, { answer, until: performance.now() + ms });
      own.until = Infinity;
      own.asking = answer.then((value) => keep(value && 'is_behind' in value && value.is_behind ? 0 : lifeMs), () => keep(0));
    }
    await Promise.race([own.asking, new Promise((resolve) => setTimeout(resolve, HISTORY_WAIT_MS))]);
    return own.answer ?? Promise.reject(new Refusal(STATUS_UNAVAILABLE, 'it is busy'));
  };
}

/** @returns {Promise<Tools>} */
export const getTools = () => get('tools');

/** @returns {Promise<Sandboxes>} */
export const getSandboxes = () => get('sandboxes');

/** @param {string} id @param {boolean} allow @param {string} reason */
export const decide = (id, allow, reason) =>
  request('decide', { method: 'POST', body: JSON.stringify({ id, allow, reason }) });

/**
 * @param {string} route  `stop`, `stop-container`, `destroy` or `forget`
 * @param {string} target  an id, encoded for an address
 * @returns {Promise<string | null>} what the daemon has to add
 */
export async function act(route, target) {
  const response = await request(`${route}?target=${target}`, { method: 'POST' });
  return response.status === 204 ? null : (await response.json()).remark;
}
