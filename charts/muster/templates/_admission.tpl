{{/* The fields that all webhooks share. Takes (list root path), and after those "optional" if a
failed call must not fail the request, or "remembers" if a call bears on later ones. The webhook adds the caBundle. */}}
{{- define "muster.webhook" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: {{ if has "remembers" (rest .) }}NoneOnDryRun{{ else }}None{{ end }}
failurePolicy: {{ if or $root.Values.observe (has "optional" (rest .)) }}Ignore{{ else }}{{ $root.Values.webhook.failurePolicy }}{{ end }}
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: muster-webhook
    namespace: {{ $root.Release.Namespace | quote }}
    port: 8443
    path: {{ index . 1 }}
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

{{/* The keys of Muster and of the dialects that are on, as a CEL pattern. A test holds it to the webhook's. */}}
{{- define "muster.markKeys" -}}
{{- $prefixes := dict
  "kueue" "kueue.x-k8s.io/"
  "volcano" "(scheduling.)?volcano.sh/|scheduling.k8s.io/group-name"
  "koordinator" "((gang|quota).)?scheduling.koordinator.sh/|pod-group.scheduling.sigs.k8s.io"
  "coscheduling" "scheduling.x-k8s.io/|pod-group.scheduling.sigs.k8s.io"
  "yunikorn" "yunikorn.apache.org/" -}}
'(?i)^(muster.dev/{{ range $name, $on := .Values.dialects }}{{ if and $on (hasKey $prefixes $name) }}|{{ get $prefixes $name }}{{ end }}{{ end }})'
{{- end }}

{{/* What a workload makes: a CronJob's Job, or a pod. Takes "object" or "oldObject". */}}
{{- define "muster.template" -}}
(has({{ . }}.spec.jobTemplate) ? {{ . }}.spec.jobTemplate : {{ . }}.spec.template)
{{- end }}

{{- define "muster.podTemplate" -}}
(has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec.template : object.spec.template)
{{- end }}

{{/* Kubernetes' own controllers carry a user down as it is. A test holds the list to the webhook's. */}}
{{- define "muster.notAController" -}}
!(request.userInfo.username in [
{{- range list "job" "cronjob" "deployment" "replicaset" "statefulset" "daemon-set" "replication" -}}
'system:serviceaccount:kube-system:{{ . }}-controller', {{ end }}'system:kube-controller-manager'])
{{- end }}

{{/* The user in a workload's pod template. Takes "object" or "oldObject". */}}
{{- define "muster.templateUser" -}}
(has({{ . }}.spec.jobTemplate) ? {{ . }}.spec.jobTemplate.spec : {{ . }}.spec).?template.?metadata.?annotations[?'muster.dev/user']
{{- end }}

{{/* Whether a workload's user must be recorded or put back, or an annotation that the operator reads live is set. */}}
{{- define "muster.setsUserOrControl" -}}
(oldObject == null ? {{ include "muster.notAController" . }}
: {{ include "muster.templateUser" "object" }} != {{ include "muster.templateUser" "oldObject" }})
|| ['muster.dev/hold', 'muster.dev/priority', 'muster.dev/moved-to'].exists(k, oldObject == null
? k in object.metadata.?annotations.orValue({})
: object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])
{{- end }}

{{/* Whether a workload has a mark that its template lacks, or has handed one down before. */}}
{{- define "muster.handsMarksDown" -}}
{{- $template := include "muster.template" "object" -}}
object.metadata.?labels.orValue({}).exists(k, !(k in {{ $template }}.?metadata.?labels.orValue({}))
&& (k.matches({{ include "muster.markKeys" . }})
{{- if (.Values.dialects).yunikorn }}
|| k in ['queue', 'applicationId', 'disableStateAware']
&& ({{ include "muster.podTemplate" . }}.?spec.?schedulerName.orValue('') == 'yunikorn'
|| object.metadata.labels[?'queue'].orValue('').startsWith('root.'))
{{- end }}))
|| object.metadata.?annotations.orValue({}).exists(k,
!(k in {{ $template }}.?metadata.?annotations.orValue({})) && k.matches({{ include "muster.markKeys" . }}))
|| 'muster.dev/inherited' in {{ $template }}.?metadata.?annotations.orValue({})
|| oldObject != null && 'muster.dev/inherited' in {{ include "muster.template" "oldObject" }}.?metadata.?annotations.orValue({})
{{- end }}

{{/* Scaling a workload, waking it or dropping its finalizer never depends on the webhook. */}}
{{- define "muster.newOrEdited" -}}
oldObject == null
|| object.metadata.?labels != oldObject.metadata.?labels
|| object.metadata.?annotations != oldObject.metadata.?annotations && {{ include "muster.notTheOperator" . }}
|| {{ include "muster.template" "object" }} != {{ include "muster.template" "oldObject" }}
{{- end }}

{{/* These three mirror muster.api.names, and a test holds them to it. */}}
{{- define "muster.protectedLabels" -}}
['applicationId', 'spark-app-selector', 'stateAware', 'muster.dev/queue', 'muster.dev/pod-group', 'muster.dev/role', 'muster.dev/reservation', 'muster.dev/placeholder']
{{- end }}

{{- define "muster.protectedAnnotations" -}}
['muster.dev/admitted-flavor', 'muster.dev/admitted-queue', 'muster.dev/admitted-at', 'muster.dev/backfilled', 'muster.dev/admitted-under', 'muster.dev/daemon', 'muster.dev/min-member', 'muster.dev/group-spec', 'muster.dev/preferred-queue', 'muster.dev/duration', 'muster.dev/flavors', 'muster.dev/topology-required', 'muster.dev/topology-preferred', 'muster.dev/topology-slice-required', 'muster.dev/topology-slice-size', 'muster.dev/rank-label', 'muster.dev/holder', 'muster.dev/place-role', 'muster.dev/kept-until', 'muster.dev/follows', 'muster.dev/user', 'muster.dev/user-from']
{{- end }}

{{- define "muster.operatorAnnotations" -}}
['muster.dev/admitted-flavor', 'muster.dev/admitted-queue', 'muster.dev/admitted-at', 'muster.dev/backfilled', 'muster.dev/admitted-under']
{{- end }}
