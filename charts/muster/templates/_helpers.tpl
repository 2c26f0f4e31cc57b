{{/* Object names are fixed, not derived from the release: a cluster has one Muster. */}}

{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the component's name. */}}
{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "muster.operatorUser" -}}
system:serviceaccount:{{ .Release.Namespace }}:muster-operator
{{- end }}

{{/* A JSON list, so that the webhooks and the operator cannot disagree. */}}
{{- define "muster.excludedNamespaces" -}}
{{ concat (list "kube-system" .Release.Namespace) (.Values.excludedNamespaces | default list) | uniq | toJson }}
{{- end }}

{{/* A JSON map. After `--reuse-values` from an older chart, `native` is unset. */}}
{{- define "muster.dialects" -}}
{{ with .Values.dialects }}{{ set (deepCopy .) "native" (dig "native" true .) | toJson }}{{ else }}{}{{ end }}
{{- end }}

{{/* One item of a container's args for each dialect that is on. */}}
{{- define "muster.dialectArgs" -}}
{{- range $name, $on := include "muster.dialects" . | fromJson }}
{{- if $on }}
- --dialect={{ $name }}
{{- end }}
{{- end }}
{{- end }}

{{/* The flags that both Deployments share. */}}
{{- define "muster.commonArgs" -}}
- --log-level={{ .Values.logLevel }}
- --log-format={{ .Values.logFormat }}
{{- if .Values.observe }}
- --observe
{{- end }}
{{- end }}

{{/* Two names, so that the webhook and cert-manager never write the same Secret. */}}
{{- define "muster.tlsSecret" -}}
{{ ternary "muster-webhook-issued" "muster-webhook-tls" (eq .Values.certManager.enabled true) }}
{{- end }}

{{/* Takes (list root component). Only preferred, so that one node can still run both replicas. */}}
{{- define "muster.spreadPodSpec" -}}
{{- $root := first . -}}
{{- $selector := dict "matchLabels" (include "muster.selector" (last .) | fromYaml) -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $selector -}}
{{- $apart := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $term)) -}}
{{- $values := deepCopy $root.Values -}}
{{- $affinity := $values.affinity | default dict -}}
{{- $_ := set $affinity "podAntiAffinity" (dig "podAntiAffinity" $apart $affinity) -}}
{{ include "muster.podSpec" (dict "Values" (set $values "affinity" $affinity)) }}
{{- end }}

{{/* The pod fields that both Deployments share. */}}
{{- define "muster.podSpec" -}}
enableServiceLinks: false
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $field }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- $security := .Values.podSecurityContext | default dict }}
{{- if .Values.assignedUserIds }}
{{- $security = omit $security "runAsUser" "runAsGroup" "fsGroup" }}
{{- end }}
{{- with $security }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
volumes:
- name: tmp
  emptyDir: {}
{{- end }}

{{/* The container fields that both Deployments share. Each names a port "probes". */}}
{{- define "muster.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
- name: POD_IP
  valueFrom:
    fieldRef: {fieldPath: status.podIP}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
startupProbe:
  httpGet: {path: /healthz, port: probes}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: probes}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: probes}
  periodSeconds: 2
  timeoutSeconds: 5
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
- {name: tmp, mountPath: /tmp}
{{- end }}
