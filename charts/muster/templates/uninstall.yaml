{{- /*
All of these are hooks, so the right to delete pods and webhooks exists only during an uninstall.
Takes (list root weight).
*/}}
{{- define "muster.uninstallMetadata" -}}
name: muster-release
labels:
  {{- include "muster.labels" (first .) | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- /* `helm template` sees no cluster. kubectl knows no hooks, and would run this Job at once. */}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.uninstallMetadata" (list . 0) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "muster.uninstallMetadata" (list . 0) | nindent 2 }}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [muster]
  verbs: [get, delete]
# patch lifts gates; delete is for placeholders and fences.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, patch, delete]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
# To call back the gangs that stand aside under a ResourceQuota, and wake their controllers.
- apiGroups: [muster.dev]
  resources: [podgroups]
  verbs: [list, patch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [patch]
- apiGroups: [apps]
  resources: [replicasets, statefulsets]
  verbs: [patch]
# RBAC cannot match a name by its prefix.
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.uninstallMetadata" (list . 0) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
rules:
- apiGroups: [apps]
  resources: [deployments/scale]
  resourceNames: [muster-operator]
  verbs: [get, patch]
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "muster.uninstallMetadata" (list $ 1) | nindent 2 }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: muster-release}
subjects:
- kind: ServiceAccount
  name: muster-release
  namespace: {{ $.Release.Namespace | quote }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "muster.uninstallMetadata" (list . 2) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "muster.selector" "release" | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: muster-release
      restartPolicy: Never
      {{- include "muster.podSpec" . | nindent 6 }}
      containers:
      - name: release
        {{- $shared := include "muster.container" . | fromYaml }}
        {{- omit $shared "env" "startupProbe" "livenessProbe" "readinessProbe" | toYaml | nindent 8 }}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
        command: [muster]
        args: [release, --yes, {{ printf "--system-namespace=%s" .Release.Namespace | quote }}]
{{- end }}
