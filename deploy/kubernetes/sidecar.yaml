# An MCP server with forkfence beside it. Clients use http://mcp/mcp, with a token of the Secret mcp-tokens.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcp-policy
data:
  policy.yaml: |
    resources:
      call: {processes: 64, memory: 256MiB, timeout: 10m}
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
      labels: {app: mcp}
      annotations:
        kubectl.kubernetes.io/default-container: forkfence
    spec:
      # forkfence must see the server's processes.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        # It listens on 127.0.0.1:3000 alone, so that no client can go around forkfence.
        - name: server
          image: your-mcp-server:1.0
          resources:
            limits: {memory: 512Mi}
          securityContext:
            # Not root, or a tool could signal forkfence and read its tokens.
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          lifecycle:
            # Stays for the calls that forkfence drains.
            preStop:
              sleep: {seconds: 20}
        - name: forkfence
          image: forkfence:0.1.0
          args:
            - proxy
            - --listen=0.0.0.0:8080
            - --upstream=http://127.0.0.1:3000/mcp
            - --pid=auto
            - --policy=/etc/forkfence/policy/policy.yaml
            - --tokens=/etc/forkfence/tokens/tokens
            - --audit=/dev/stderr
          ports:
            - {name: mcp, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: mcp}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: mcp}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: mcp}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            # Kubernetes gives added capabilities to root alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, KILL, SYS_PTRACE]
          volumeMounts:
            - {name: policy, mountPath: /etc/forkfence/policy, readOnly: true}
            - {name: tokens, mountPath: /etc/forkfence/tokens, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: mcp-policy}
        - name: tokens
          secret: {secretName: mcp-tokens, defaultMode: 0400}
---
apiVersion: v1
kind: Service
metadata:
  name: mcp
spec:
  selector: {app: mcp}
  ports:
    - {name: mcp, port: 80, targetPort: mcp}
  # A session and its processes live in one replica.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 86400}
