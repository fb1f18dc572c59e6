// Made-up audit logs, for the commands that read them.
export const EPOCH = Date.parse('2026-01-31T09:00:00Z');

/** One line, so many seconds after EPOCH. */
export const line = (seconds, event, session, fields) =>
  `${JSON.stringify({ v: 1, time: new Date(EPOCH + seconds * 1000).toISOString(), event, session, ...fields })}\n`;

export const sessionStart = (seconds, session, fields) =>
  line(seconds, 'session.start', session, { name: 'shell', grant: 'alice', uid: 1000, mechanism: 'lsm', observe: true, ...fields });

export const callStart = (seconds, call, tool, fields) =>
  line(seconds, 'call.start', call.split('-')[0], { call, request_id: 1, tool, decision: 'allow', rule: null, ...fields });

export const callEnd = (seconds, call, fields) =>
  line(seconds, 'call.end', call.split('-')[0], {
    call, outcome: 'ok', duration_ms: 5, peak_processes: 1, peak_threads: 1, peak_memory_bytes: 4096, cpu_ms: 1, ...fields,
  });

export const wholeCall = (seconds, call, tool, usage) => callStart(seconds, call, tool) + callEnd(seconds, call, usage);
