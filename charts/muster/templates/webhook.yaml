{{- /* After `--reuse-values` from an older chart these are unset, so the defaults are here too. */}}
{{- $port := int (.Values.webhook.port | default 8443) }}
{{- $probePort := int (.Values.webhook.probePort | default 8080) }}
{{- $onHost := .Values.webhook.hostNetwork }}
{{- if eq $port $probePort }}
{{- fail "webhook.port and webhook.probePort must differ" }}
{{- end }}
{{- if and $onHost (or (lt $port 1024) (has 10250 (list $port $probePort))) }}
{{- fail "with webhook.hostNetwork, webhook.port and webhook.probePort must be from 1024, and not the kubelet's 10250" }}
{{- end }}
{{- $pod := include "muster.spreadPodSpec" (list . "webhook") | fromYaml }}
{{- if lt $port 1024 }}
{{- /* The process is not root and has no capabilities. The restricted level allows this sysctl. */}}
{{- $security := $pod.securityContext | default dict }}
{{- $sysctl := dict "name" "net.ipv4.ip_unprivileged_port_start" "value" (toString $port) }}
{{- $_ := set $security "sysctls" (append ($security.sysctls | default list) $sysctl) }}
{{- $_ := set $pod "securityContext" $security }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
    app.kubernetes.io/component: webhook
spec:
  replicas: {{ .Values.webhook.replicas }}
  strategy:
    {{- if $onHost }}
    # An extra pod would wait for ever for a host port, if every node has a replica already.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    # Pod creation depends on the webhook, so the old pod serves until the new one is ready.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "muster.selector" "webhook" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "muster.selector" "webhook" | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: muster-webhook
      # The drain, and then the longest that the API server waits for an answer.
      terminationGracePeriodSeconds: {{ add .Values.webhook.drainSeconds 30 }}
      {{- if $onHost }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- toYaml $pod | nindent 6 }}
      containers:
      - name: webhook
        {{- include "muster.container" . | nindent 8 }}
        {{- with .Values.webhook.resources }}
        resources:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        command: [muster-webhook]
        args:
        - --host=$(POD_IP)
        - --port={{ $port }}
        - --probe-port={{ $probePort }}
        - --namespace={{ .Release.Namespace }}
        - --service=muster-webhook
        - --secret={{ include "muster.tlsSecret" . }}
        {{- if .Values.certManager.enabled }}
        - --external-certificate
        {{- end }}
        - --drain={{ int .Values.webhook.drainSeconds }}s
        - --configuration=muster
        - --operator-user={{ include "muster.operatorUser" . }}
        - {{ printf "--queue-defaults=%s" (.Values.queueDefaults | default dict | toJson) | quote }}
        {{- range .Values.adminGroups }}
        - {{ printf "--admin-group=%s" . | quote }}
        {{- end }}
        {{- range .Values.trustedSubmitters }}
        - {{ printf "--trusted-submitter=%s" . | quote }}
        {{- end }}
        {{- range .Values.daemonSetNamespaces }}
        - --daemonset-namespace={{ . }}
        {{- end }}
        {{- include "muster.dialectArgs" . | nindent 8 }}
        {{- range .Values.rewriteSchedulerNames }}
        - {{ printf "--rewrite-scheduler-name=%s" . | quote }}
        {{- end }}
        {{- include "muster.commonArgs" . | nindent 8 }}
        ports:
        - {name: https, containerPort: {{ $port }}}
        - {name: probes, containerPort: {{ $probePort }}}
---
apiVersion: v1
kind: Service
metadata:
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
    app.kubernetes.io/component: webhook
spec:
  selector:
    {{- include "muster.selector" "webhook" | nindent 4 }}
  ports:
  # By name, so that old and new pods both serve while webhook.port changes.
  - {name: https, port: 8443, targetPort: https}
