# An MCP server with forkfence beside it, at the `restricted` level of Pod Security. It needs the Helm chart's daemon.
# Clients use http://mcp/mcp, with a token of the Secret mcp-tokens.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcp-policy
data:
  policy.yaml: |
    resources:
      call: {processes: 64, memory: 256MiB, timeout: 10m}
    tools:
      delete_everything: {action: deny}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcp
spec:
  selector:
    matchLabels: {app: mcp}
  template:
    metadata:
      # With the second label, the node's daemon puts its socket into the volume forkfence-socket.
      labels: {app: mcp, forkfence: sidecar}
      annotations:
        kubectl.kubernetes.io/default-container: forkfence
    spec:
      # forkfence must see the server's processes.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # It starts before the server, and stops after it.
        - name: forkfence
          restartPolicy: Always
          image: forkfence:0.1.0
          args:
            - proxy
            - --listen=0.0.0.0:8080
            - --upstream=http://127.0.0.1:3000/mcp
            - --pid=auto
            # In one namespace, servers of the same name share their rate limits.
            - --name=$(APP)
            - --policy=/etc/forkfence/policy/policy.yaml
            - --tokens=/etc/forkfence/tokens/tokens
            # How long its start and each call wait for the node's daemon, as while that is replaced.
            - --daemon-wait=5m
          env:
            - name: APP
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}
          ports:
            - {name: mcp, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: mcp}
            periodSeconds: 2
            failureThreshold: 160
          livenessProbe:
            httpGet: {path: /healthz, port: mcp}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: mcp}
            periodSeconds: 5
            timeoutSeconds: 10
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            # Not the server's user, or a tool could signal forkfence and read its tokens.
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: forkfence-socket, mountPath: /run/forkfence, readOnly: true}
            - {name: policy, mountPath: /etc/forkfence/policy, readOnly: true}
            - {name: tokens, mountPath: /etc/forkfence/tokens, readOnly: true}
      containers:
        # It listens on 127.0.0.1:3000 alone, so that no client can go around forkfence.
        - name: server
          image: your-mcp-server:1.0
          resources:
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: forkfence-socket
          emptyDir: {}
        - name: policy
          configMap: {name: mcp-policy}
        - name: tokens
          secret: {secretName: mcp-tokens, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: mcp
spec:
  selector: {app: mcp}
  ports:
    - {name: mcp, port: 80, targetPort: 8080}
  # A session and its processes live in one replica.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 86400}
