# Example alerts. The thresholds are starting points, and the first rule expects a job named forkfence.
groups:
  - name: forkfence
    rules:
      - alert: ForkfenceDown
        expr: up{job="forkfence"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The daemon on {{ $labels.instance }} does not answer. If it is down, new tool calls are refused."

      - alert: ForkfenceBadFile
        expr: forkfence_config_ok == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The daemon on {{ $labels.instance }} runs on the last good version of its {{ $labels.file }} file. `sudo forkfence doctor` says why."

      - alert: ForkfenceStopsCalls
        expr: increase(forkfence_limits_reached_total{action="kill"}[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Calls on {{ $labels.instance }} keep being stopped at their {{ $labels.limit }} limit."

      - alert: ForkfenceDeniesCalls
        expr: rate(forkfence_calls_total{decision="deny"}[5m]) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An agent on {{ $labels.instance }} keeps calling {{ $labels.tool }}, and being denied."

      - alert: ForkfenceApprovalWaits
        expr: forkfence_approvals_waiting > 0
        for: 2m
        labels: {severity: info}
        annotations:
          summary: "Calls on {{ $labels.instance }} await approval."

      - alert: ForkfenceCallsWait
        expr: forkfence_calls_waiting > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls on {{ $labels.instance }} keep waiting for memory or processes."

      - alert: ForkfenceNearHostLimit
        expr: >-
          forkfence_memory_bytes / forkfence_memory_limit_bytes > 0.9
          or forkfence_processes / forkfence_processes_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The sessions on {{ $labels.instance }} use {{ $value | humanizePercentage }} of a limit of the host."

      - alert: ForkfenceSandboxOverdue
        expr: forkfence_sandboxes{state="overdue"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Sandboxes of {{ $labels.instance }} should have been destroyed, and may still cost money."

      - alert: ForkfenceLedgerUnreadable
        expr: forkfence_ledger_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The daemon on {{ $labels.instance }} cannot read its sandboxes from --state or --counters."

      - alert: ForkfenceSlowGate
        expr: histogram_quantile(0.99, rate(forkfence_gate_latency_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One call in a hundred on {{ $labels.instance }} takes {{ $value | humanizeDuration }} to be admitted."

      - alert: ForkfenceLosesEvents
        expr: increase(forkfence_lost_events_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "The audit log of {{ $labels.instance }} has gaps. Limits are not affected."
