apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-view
  labels:
    {{- include "muster.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [muster.dev]
  resources:
  - flavors
  - flavors/status
  - queues
  - queues/status
  - podgroups
  - podgroups/status
  - reservations
  - reservations/status
  - reservations/scale
  verbs: [get, list, watch]
---
# No status, where the operator records admissions, and no Queues or Flavors, which set the tenants' limits.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-edit
  labels:
    {{- include "muster.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [muster.dev]
  resources: [podgroups, reservations]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [muster.dev]
  resources: [reservations/scale]
  verbs: [update, patch]
---
# Bound to nobody: the records name every queue's users. RBAC cannot select ConfigMaps by label,
# so it also shows whatever others are put in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-usage-reader
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list]
