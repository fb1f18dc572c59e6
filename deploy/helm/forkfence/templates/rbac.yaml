apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "forkfence.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "forkfence.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "forkfence.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: forkfence}
subjects:
  - {kind: ServiceAccount, name: forkfence, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "forkfence.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [forkfence], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "forkfence.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forkfence}
subjects:
  - {kind: ServiceAccount, name: forkfence, namespace: {{ .Release.Namespace | quote }}}
