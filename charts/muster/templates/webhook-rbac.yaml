apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-webhook
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
{{- if not .Values.certManager.enabled }}
# To publish its CA.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [muster]
  verbs: [get, list, watch, patch]
{{- end }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [muster.dev]
  resources: [queues]
  verbs: [get, list, watch]
# To warn of a name that no Flavor has.
- apiGroups: [muster.dev]
  resources: [flavors]
  verbs: [get]
# To refuse the pods of gangs that stand aside under a ResourceQuota.
- apiGroups: [muster.dev]
  resources: [podgroups]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-webhook
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-webhook}
subjects:
- kind: ServiceAccount
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
{{- if .Values.certManager.enabled }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "muster.tlsSecret" . }}]
  verbs: [get, list, watch]
{{- else }}
# RBAC cannot limit create by name.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "muster.tlsSecret" . }}]
  verbs: [get, list, watch, update, patch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-webhook}
subjects:
- kind: ServiceAccount
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
