{{- range $component := list "operator" "webhook" }}
{{- if and $.Values.podDisruptionBudget (gt (int (get $.Values $component).replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  # A replica that serves nobody must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "muster.selector" $component | nindent 6 }}
{{- end }}
{{- end }}
