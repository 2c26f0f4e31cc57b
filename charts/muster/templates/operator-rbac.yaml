apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-operator
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
# What decides whether a pod fits.
- apiGroups: [""]
  resources: [nodes, namespaces, persistentvolumeclaims, persistentvolumes, resourcequotas, limitranges]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
  verbs: [get, list, watch]
# So that a placeholder can claim devices.
- apiGroups: [resource.k8s.io]
  resources: [resourceclaimtemplates]
  verbs: [create]
# A gang's minimum follows the size of its pods' controller. patch sets one annotation, which
# wakes a controller when its gang's turn under a ResourceQuota has come.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch, patch]
- apiGroups: [apps]
  resources: [replicasets, statefulsets]
  verbs: [list, watch, patch]
# create: placeholders run under non-preempting twins of the users' classes.
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch, create]
# patch lifts gates; create and delete are for placeholders and fences.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch, create, delete]
# Conditions and nominations.
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods/eviction, events]
  verbs: [create]
- apiGroups: [muster.dev]
  resources: [flavors, queues, podgroups, reservations]
  verbs: [get, list, watch]
- apiGroups: [muster.dev]
  resources: [flavors/status, queues/status, podgroups/status, reservations/status]
  verbs: [patch]
# For gangs that are declared on their pods. patch is for mirrors, and gangs that stand aside.
- apiGroups: [muster.dev]
  resources: [podgroups]
  verbs: [create, patch, delete]
{{- $dialects := include "muster.dialects" . | fromJson }}
{{- $groups := list }}
{{- if $dialects.volcano }}
{{- $groups = append $groups "scheduling.volcano.sh" }}
{{- end }}
{{- if $dialects.coscheduling }}
{{- $groups = append $groups "scheduling.x-k8s.io" }}
{{- end }}
{{- if or $dialects.coscheduling $dialects.koordinator }}
{{- $groups = append $groups "scheduling.sigs.k8s.io" }}
{{- end }}
{{- with $groups }}
# Other systems' PodGroups are mirrored into ours, for as long as their CRDs are installed.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
  {{- range . }}
  - podgroups.{{ . }}
  {{- end }}
  verbs: [list, watch]
- apiGroups: {{ toJson . }}
  resources: [podgroups]
  verbs: [list, watch]
{{- end }}
{{- if $dialects.native }}
# Kubernetes' own gangs are mirrored too, where the API server has them on.
- apiGroups: [scheduling.k8s.io]
  resources: [podgroups, workloads]
  verbs: [list, watch]
{{- end }}
{{- if $dialects.volcano }}
# Job controllers wait for the phase. Older CRDs have no status subresource.
- apiGroups: [scheduling.volcano.sh]
  resources: [podgroups, podgroups/status]
  verbs: [patch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-operator
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-operator}
subjects:
- kind: ServiceAccount
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
# RBAC cannot limit create by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [muster-operator]
  verbs: [get, update, patch]
# The usage records, one for each day.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-operator}
subjects:
- kind: ServiceAccount
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
