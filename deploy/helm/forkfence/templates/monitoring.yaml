{{- if and (or .Values.metrics.podMonitor.enabled .Values.metrics.alerts.enabled) (not .Values.metrics.tokenSecret) }}
{{- fail "metrics.podMonitor and metrics.alerts need metrics.tokenSecret, which turns the metrics on" }}
{{- end }}
{{- if .Values.metrics.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: forkfence
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.metrics.podMonitor.labels }}
spec:
  # The alert rules expect the job "forkfence".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "forkfence.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.metrics.podMonitor.interval | quote }}
      # Keeps the namespace, pod and container of what is fenced, in place of the daemon's own.
      honorLabels: true
      authorization:
        credentials: {name: {{ quote .Values.metrics.tokenSecret }}, key: token}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
{{- end }}
{{- if .Values.metrics.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: forkfence
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.metrics.alerts.labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
    - name: forkfence-kubernetes
      rules:
        - alert: ForkfenceMissesPods
          expr: forkfence_kubernetes_up == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: {{ quote "The daemon on {{ $labels.instance }} does not hear from the API server, so new pods there are not fenced." }}
{{- end }}
