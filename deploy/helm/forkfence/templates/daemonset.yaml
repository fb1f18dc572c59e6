{{- if and .Values.redis.passwordSecret (not .Values.redis.url) }}
{{- fail "redis.passwordSecret needs redis.url" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "forkfence.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    matchLabels:
      {{- include "forkfence.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "forkfence.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      hostPID: true
      serviceAccountName: forkfence
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: forkfence
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - daemon
            - --policy=/etc/forkfence/ceiling/policy
            - --watch-policy
            - --audit-copy=/dev/stdout
            - --node=$(NODE_NAME)
            - {{ printf "--kubelet-dir=%s" .Values.kubeletDir | quote }}
            - --unload-with={{ .Release.Namespace }}/forkfence
            - --max-sessions={{ int .Values.maxSessions }}
            {{- with .Values.redis.url }}
            - {{ printf "--counters=%s" . | quote }}
            {{- end }}
            {{- if .Values.redis.passwordSecret }}
            - --counters-password=/etc/forkfence/redis/password
            {{- end }}
            {{- if .Values.metrics.tokenSecret }}
            - {{ printf "--listen=[%s]:%d" .Values.metrics.address (int .Values.metrics.port) | quote }}
            - --metrics-token=/etc/forkfence/metrics/token
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          {{- if .Values.metrics.tokenSecret }}
          ports:
            - {name: metrics, containerPort: {{ int .Values.metrics.port }}}
          {{- end }}
          startupProbe:
            exec: &answers
              command: [forkfence, approvals, --socket=/run/forkfence/socket]
            periodSeconds: 3
            timeoutSeconds: 10
            failureThreshold: 100
          livenessProbe:
            exec: *answers
            periodSeconds: 30
            timeoutSeconds: 20
          lifecycle:
            # At an uninstall, this gives the daemon time to hear that its ConfigMap is gone.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The runtime's profile forbids writing to bpffs, and signals to a process under another profile.
            appArmorProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              # With the last two, what reads the taps and the network runs as an unprivileged user.
              add: [BPF, PERFMON, KILL, SYS_PTRACE, SETUID, SETGID]
          volumeMounts:
            - {name: ceiling, mountPath: /etc/forkfence/ceiling, readOnly: true}
            - {name: socket, mountPath: /run/forkfence}
            - {name: state, mountPath: /var/lib/forkfence}
            - {name: log, mountPath: /var/log/forkfence}
            - {name: pins, mountPath: /sys/fs/bpf}
            {{- if .Values.redis.passwordSecret }}
            - {name: redis, mountPath: /etc/forkfence/redis, readOnly: true}
            {{- end }}
            {{- if .Values.metrics.tokenSecret }}
            - {name: metrics, mountPath: /etc/forkfence/metrics, readOnly: true}
            {{- end }}
      volumes:
        - name: ceiling
          configMap: {name: forkfence}
        - name: socket
          emptyDir: {}
        - name: state
          hostPath: {path: /var/lib/forkfence, type: DirectoryOrCreate}
        - name: log
          hostPath: {path: /var/log/forkfence, type: DirectoryOrCreate}
        - name: pins
          hostPath: {path: /sys/fs/bpf, type: Directory}
        {{- with .Values.redis.passwordSecret }}
        - name: redis
          secret: {secretName: {{ quote . }}, defaultMode: 256}
        {{- end }}
        {{- with .Values.metrics.tokenSecret }}
        - name: metrics
          secret: {secretName: {{ quote . }}, defaultMode: 256}
        {{- end }}
