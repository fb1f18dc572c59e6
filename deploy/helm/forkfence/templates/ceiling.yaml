# The daemons also watch this object. Once it is gone, each unloads its probe when it stops.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "forkfence.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
data:
  policy: {{ .Values.ceilingFile | default (toPrettyJson (.Values.ceiling | default dict)) | toJson }}
