{{/* The fields that all webhooks share. Takes (list root path). The webhook adds the caBundle. */}}
{{- define "muster.webhook" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ if $root.Values.observe }}Ignore{{ else }}{{ $root.Values.webhook.failurePolicy }}{{ end }}
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: muster-webhook
    namespace: {{ $root.Release.Namespace | quote }}
    port: 8443
    path: {{ last . }}
namespaceSelector:
  matchExpressions:
  - key: kubernetes.io/metadata.name
    operator: NotIn
    values: {{ include "muster.excludedNamespaces" $root }}
  {{- if not $root.Values.manageAllNamespaces }}
  - key: muster.dev/managed
    operator: In
    values: ["true"]
  {{- end }}
{{- end }}

{{/* Senders whose requests are not validated. They are known by who they are. */}}
{{- define "muster.notTheOperator" -}}
request.userInfo.username != '{{ include "muster.operatorUser" . }}'
{{- end }}

{{- define "muster.notAMirrorPod" -}}
!(request.userInfo.username.startsWith('system:node:') && 'system:nodes' in request.userInfo.?groups.orValue([]) && 'kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))
{{- end }}

{{/* These three mirror muster.api.names, and a test holds them to it. */}}
{{- define "muster.protectedLabels" -}}
['applicationId', 'spark-app-selector', 'stateAware', 'muster.dev/queue', 'muster.dev/pod-group', 'muster.dev/role', 'muster.dev/reservation', 'muster.dev/placeholder']
{{- end }}

{{- define "muster.protectedAnnotations" -}}
['muster.dev/admitted-queue', 'muster.dev/admitted-at', 'muster.dev/backfilled', 'muster.dev/daemon', 'muster.dev/min-member', 'muster.dev/group-spec', 'muster.dev/preferred-queue', 'muster.dev/duration']
{{- end }}

{{- define "muster.operatorAnnotations" -}}
['muster.dev/admitted-queue', 'muster.dev/admitted-at', 'muster.dev/backfilled']
{{- end }}
