# For the Deployment of sidecar.yaml: the sidecar leaves the probe, the state and the audit log to the DaemonSet.
- op: test
  path: /spec/template/spec/containers/1/args/6
  value: --audit=/dev/stderr
- op: replace
  path: /spec/template/spec/containers/1/args/6
  value: --socket=/run/forkfence/socket
- op: replace
  path: /spec/template/spec/containers/1/securityContext/capabilities/add
  value: [SYS_PTRACE]
- op: add
  path: /spec/template/spec/containers/1/volumeMounts/-
  value: {name: socket, mountPath: /run/forkfence, readOnly: true}
- op: add
  path: /spec/template/spec/volumes/-
  value: {name: socket, hostPath: {path: /run/forkfence, type: Directory}}
