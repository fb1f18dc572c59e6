{{/* `kubectl forkfence` finds the daemons by these labels. */}}
{{- define "forkfence.selector" -}}
app.kubernetes.io/name: forkfence
app.kubernetes.io/component: daemon
{{- end }}

{{/* A node has room for one daemon, so the names are fixed, and a second release fails to install. */}}
{{- define "forkfence.metadata" -}}
name: forkfence
labels:
  {{- include "forkfence.selector" . | nindent 2 }}
  app.kubernetes.io/instance: {{ .Release.Name | quote }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
