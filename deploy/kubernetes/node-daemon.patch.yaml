# For the Deployment of sidecar.yaml: the sidecar leaves the probe, the state and the audit log to the DaemonSet.
# If you have changed the sidecar's arguments, the test fails. Make the same change in both lists here.
- op: test
  path: /spec/template/spec/containers/1/args
  value:
    - proxy
    - --listen=0.0.0.0:8080
    - --upstream=http://127.0.0.1:3000/mcp
    - --pid=auto
    - --policy=/etc/forkfence/policy/policy.yaml
    - --tokens=/etc/forkfence/tokens/tokens
    - --audit=/dev/stderr
- op: replace
  path: /spec/template/spec/containers/1/args
  value:
    - proxy
    - --listen=0.0.0.0:8080
    - --upstream=http://127.0.0.1:3000/mcp
    - --pid=auto
    - --policy=/etc/forkfence/policy/policy.yaml
    - --tokens=/etc/forkfence/tokens/tokens
    - --socket=/run/forkfence/socket
- op: replace
  path: /spec/template/spec/containers/1/securityContext/capabilities/add
  value: [SYS_PTRACE]
- op: add
  path: /spec/template/spec/containers/1/volumeMounts/-
  value: {name: socket, mountPath: /run/forkfence, readOnly: true}
- op: add
  path: /spec/template/spec/volumes/-
  value: {name: socket, hostPath: {path: /run/forkfence, type: Directory}}
