// An agent beside the soak's sessions, whose hooks announce each command and fetch its notes.
import assert from 'node:assert/strict';
import { POLICY, STOPPED, StandIn } from '../e2e/lib/agent.js';

export const AGENT_NAME = 'soak-agent';

/** By what the tally calls it: a command, and what must come of it. */
export const COMMANDS = {
  'agent ran': ['workload fork 5', ({ status, notes }) => assert.deepEqual([status, notes], [0, undefined])],
  'agent denied': ['rm nothing', ({ denial }) => assert.match(denial, /policy violation/)],
  'agent stopped': ['workload -u never fork 30', ({ notes }) => assert.match(notes, STOPPED)],
};

/** It closes with the daemon, if it has not been closed before. */
export const startAgent = (daemon, env) =>
  StandIn.start({ after() {} }, { daemon, env, flags: ['--name', AGENT_NAME], policy: { ...POLICY, tools: { rm: { action: 'deny' } } } });
