{{- /*
By default all of an account's requests share one flow, so the Lease's renewal would queue behind
the operator's own writes. Kubernetes gives only kube-system's accounts the leader-election level.
*/}}
{{- if dig "flowSchema" true .Values.operator }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: muster-lease
  labels:
    {{- include "muster.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 210  # just after Kubernetes' workload-leader-election
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: muster-operator, namespace: {{ .Release.Namespace | quote }}}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      namespaces: [{{ .Release.Namespace | quote }}]
      verbs: [get, create, update]
{{- end }}
