{{- $labels := merge (include "muster.labels" . | fromYaml) (.Values.monitoring.labels | default dict) }}
{{- if .Values.monitoring.serviceMonitor }}
{{- range $component := list "operator" "webhook" }}
---
apiVersion: v1
kind: Service
metadata:
  name: muster-{{ $component }}-metrics
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "muster.selector" $component | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: probes}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: muster
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "muster.selector" "metrics" | nindent 6 }}
  endpoints:
  - {port: metrics, interval: {{ .Values.monitoring.interval }}}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: muster
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml (merge (dict) $labels (dict "grafana_dashboard" "1")) | nindent 4 }}
data:
  muster.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
