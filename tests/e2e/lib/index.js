export * from './audit.js';
export * from './census.js';
export * from './cloud.js';
export * from './daemon.js';
export * from './fence.js';
export * from './paths.js';
export * from './process.js';
export * from './proxy.js';
export * from './raw.js';
export * from './redis.js';
export * from './result.js';
export * from './scratch.js';
export * from './session.js';
export * from './upstream.js';
export * from './user.js';
export * from './wait.js';
export * from './workload.js';

// A developer's http_proxy must not get the requests of the tests, whose servers are all on this machine.
for (const name of Object.keys(process.env).filter((name) => /^(https?|all|no)_proxy$/i.test(name))) delete process.env[name];
