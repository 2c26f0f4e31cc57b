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
    # Pod creation depends on the webhook, so the old pod serves until the new one is ready.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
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
      {{- include "muster.spreadPodSpec" (list . "webhook") | nindent 6 }}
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
        - --port=8443
        - --probe-port=8080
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
        - {name: https, containerPort: 8443}
        - {name: probes, containerPort: 8080}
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
  - {name: https, port: 8443, targetPort: 8443}
