# For the Deployment of sidecar.yaml: two replicas that share rate limits and the ledger of sandboxes.
- op: add
  path: /spec/replicas
  value: 2
- op: add
  path: /spec/template/spec/containers/1/args/-
  value: --counters=redis://redis:6379
