# docs/reference/kubernetes.md explains these.

image:
  repository: forkfence
  tag: ""  # empty: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# The ceiling of every node. A change is loaded without a restart.
ceiling:
  resources:
    call: {processes: 256}
  fence:
    - pods: {labels: {forkfence: "on"}}
# In place of `ceiling`: the text of a policy file, as from --set-file ceilingFile=ceiling.yaml.
ceilingFile: ""

# The most sessions of one namespace on one node. A labelled container is one, and a sidecar two.
maxSessions: 256
kubeletDir: /var/lib/kubelet
# More options of `forkfence daemon`, such as --audit-size=256MiB.
extraArgs: []

# Shares rate limits and sandboxes between the nodes.
redis:
  url: ""             # such as redis://redis.example:6379
  passwordSecret: ""  # a Secret with the key "password"

metrics:
  tokenSecret: ""  # a Secret with the key "token". The metrics are off without one.
  address: 0.0.0.0  # "::" in a cluster with only IPv6
  port: 9470
  # These two need the Prometheus Operator.
  podMonitor: {enabled: false, interval: 30s, labels: {}}
  alerts: {enabled: false, labels: {}}

# A pod on a node with no daemon is not fenced, so the daemon tolerates every taint.
tolerations:
  - operator: Exists
nodeSelector: {kubernetes.io/os: linux}
affinity: {}
priorityClassName: system-node-critical
maxUnavailable: 10%
podAnnotations: {}
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}
