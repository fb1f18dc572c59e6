# The options of `forkfence daemon`, for /etc/forkfence/daemon.yaml. Each key is the name of a flag, and a flag on the
# command line overrides it. `forkfence daemon --help` lists them all. After an edit, run:
#
# sudo forkfence daemon --check && sudo systemctl restart forkfence

# Send stops, denials and sessions to the journal, as well as to the audit log.
journal: true

# Serve the dashboard and /metrics. A port alone is on loopback.
#listen: 9470
# The first line of this file is the bearer token for /metrics. Like the other files here, it must belong to root.
#metrics-token: /etc/forkfence/metrics.token
# Serve them to other machines over HTTPS, with a `listen` such as 0.0.0.0:9470.
#tls-cert: /etc/forkfence/cert.pem
#tls-key: /etc/forkfence/key.pem
#allow-hosts: [fence.example.com]

# Share rate counters and sandboxes with other hosts. Every user can read this file, so keep the password out of it.
#counters: redis://redis.example.com:6379
#counters-password: /etc/forkfence/redis.password

# Only root and the members of this group may approve calls.
#approvers: adm

# How long, and up to what size, the history keeps calls for reports and the dashboard.
#history-age: 90d
#history-size: 512MiB

#audit-size: 64MiB
#max-sessions: 1024
