apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
    app.kubernetes.io/component: operator
spec:
  replicas: {{ .Values.operator.replicas }}
  strategy:
    # Only the Lease's holder works, so an extra pod would gain nothing and may find no room.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- include "muster.selector" "operator" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "muster.selector" "operator" | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: muster-operator
      {{- include "muster.spreadPodSpec" (list . "operator") | nindent 6 }}
      containers:
      - name: operator
        {{- include "muster.container" . | nindent 8 }}
        {{- with .Values.operator.resources }}
        resources:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        command: [muster-operator]
        args:
        - --host=$(POD_IP)
        - --port=8080
        - --namespace={{ .Release.Namespace }}
        - {{ printf "--queue-defaults=%s" (.Values.queueDefaults | default dict | toJson) | quote }}
        {{- if .Values.manageAllNamespaces }}
        - --manage-all-namespaces
        {{- end }}
        {{- range include "muster.excludedNamespaces" . | fromJsonArray }}
        - --excluded-namespace={{ . }}
        {{- end }}
        {{- if .Values.assignedUserIds }}
        - --assigned-user-ids
        {{- end }}
        {{- with .Values.operator }}
        - {{ printf "--placeholder-image=%s" .placeholderImage | quote }}
        - {{ ternary "--nominate" "--no-nominate" .nominate }}
        - --bind-timeout={{ .bindTimeout }}
        - --replacement-timeout={{ .replacementTimeout }}
        - --status-delay={{ .statusDelay }}
        - --recount-interval={{ .recountInterval }}
        - --status-writes-per-second={{ int .statusWritesPerSecond }}
        {{- with .concurrentWrites }}
        - --concurrent-writes={{ int . }}
        {{- end }}
        {{- end }}
        {{- include "muster.dialectArgs" . | indent 8 }}
        {{- include "muster.commonArgs" . | nindent 8 }}
        ports:
        - {name: probes, containerPort: 8080}
