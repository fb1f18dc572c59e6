# An example of the host's ceiling, which no user's policy lifts. Copy it to /etc/forkfence/policy.yaml, remove the #
# before the lines that you want, and run:
#
# sudo forkfence daemon --check && sudo systemctl reload forkfence

# These limits are shared, so you need not know what each tool uses. With `on_limit: wait`, newer calls wait for older
# ones when memory or processes run short. A call is killed only if waiting cannot help, or after `max_wait`.
resources:
  # All sessions of one user together.
  user:
    processes: 2000
    memory: 16GiB
    disk_writes: 200GiB/hour
    on_limit: wait
#    max_wait: 2m
  # All users together. No override lifts this. Without `memory`, the limit follows the size of the machine.
  host:
#    memory: 96GiB
    # On a file system with less room than this, the call that is writing most is stopped. Calls can still delete.
    disk_free: 5%
    on_limit: wait
  # Each server or agent with all its calls. Its limits have defaults.
  session: {on_limit: wait}
  # Each tool call, or each command of an agent. A call that passes its own limit is killed, and never waits.
#  call: {processes: 256, memory: 4GiB, disk_writes: 20GiB}

# Without these rules, the ceiling binds only what is started under forkfence.
#fence:
  # Every agent that forkfence knows, however it is started.
#  - agents: all
  # One MCP server, or with a final slash each program in a directory. A copy of the program escapes such a rule.
#  - {program: /opt/mcp/search, as: server}
  # All that these people run, under the limits of `resources.user`. A rule can also name `users`.
#  - groups: [students]

# The first entry that matches a user replaces the keys above for that user.
#overrides:
#  - groups: [ml]
#    resources: {user: {memory: 64GiB}}
