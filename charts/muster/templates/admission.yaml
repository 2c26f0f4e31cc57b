apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: muster
  labels:
    {{- include "muster.labels" . | nindent 4 }}
  {{- if .Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/muster-webhook
  {{- end }}
webhooks:
- name: gate.pods.muster.dev
  {{- include "muster.webhook" (list . "/mutate/pods") | nindent 2 }}
  # A later webhook may add the labels that ours reads.
  reinvocationPolicy: IfNeeded
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
  # Not a matchCondition: for those the API server converts the whole pod, here twice. A pod that
  # forges this label is refused below.
  objectSelector:
    matchExpressions:
    - {key: muster.dev/placeholder, operator: DoesNotExist}
# A manifest that is applied again would undo what was done to the pod when it was created.
- name: keep.pods.muster.dev
  {{- include "muster.webhook" (list . "/mutate/pods" "optional") | nindent 2 }}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE], scope: Namespaced}
  # Nobody applies a controller's pods, so their lifts are spared the cost of the condition.
  objectSelector:
    matchExpressions:
    {{- range list "batch.kubernetes.io/job-name" "pod-template-hash" "controller-revision-hash" "spark-app-selector" }}
    - {key: {{ . }}, operator: DoesNotExist}
    {{- end }}
  matchConditions:
  - name: undoes-our-edits
    expression: >-
      object.spec.?schedulerName != oldObject.spec.?schedulerName
      {{- range $field, $keys := dict "labels" "muster.protectedLabels" "annotations" "muster.protectedAnnotations" }}
      || object.metadata.?{{ $field }} != oldObject.metadata.?{{ $field }}
      && {{ include $keys $ }}.exists(k, oldObject.metadata.?{{ $field }}[?k].orValue('') != ''
      && (!has(object.metadata.{{ $field }}) || object.metadata.{{ $field }}[?k] == optional.of('')))
      {{- end }}
      || {{ include "muster.notTheOperator" . }}
      && object.metadata.?annotations != oldObject.metadata.?annotations
      && ['muster.dev/user', 'muster.dev/user-from'].exists(k,
      object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])
      || {{ include "muster.notTheOperator" . }}
      && 'muster.dev/admitted-queue' in oldObject.metadata.?annotations.orValue({})
      && (object.spec.?nodeSelector != oldObject.spec.?nodeSelector
      || object.spec.?affinity != oldObject.spec.?affinity
      || oldObject.spec.?tolerations.orValue([]).exists(t, !(t in object.spec.?tolerations.orValue([]))))
# A new workload is sent for its user. An update is sent only if it bears on what its pods need.
- name: prepare.jobs.muster.dev
  {{- include "muster.webhook" (list . "/mutate/jobs") | nindent 2 }}
  reinvocationPolicy: IfNeeded
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE], scope: Namespaced}
  matchConditions:
  - name: sets-a-user-a-control-or-a-mark
    expression: >-
      {{- include "muster.setsUserOrControl" . | nindent 6 }}
      || oldObject != null
      && object.metadata.?labels[?'muster.dev/queue'] != oldObject.metadata.?labels[?'muster.dev/queue']
      || (
      {{- include "muster.handsMarksDown" . | nindent 6 }}
      || 'muster.dev/gang' in object.spec.template.?metadata.?annotations.orValue({})
      {{- if (.Values.dialects).kueue }}
      || 'kueue.x-k8s.io/queue-name' in object.metadata.?labels.orValue({})
      {{- end }}
      ) && (
      {{- include "muster.newOrEdited" . | nindent 6 }}
      {{- if (.Values.dialects).kueue }}
      || 'kueue.x-k8s.io/queue-name' in object.metadata.?labels.orValue({})
      && object.spec.?suspend.orValue(false) && !oldObject.spec.?suspend.orValue(false)
      {{- end }}
      )
- name: prepare.workloads.muster.dev
  {{- include "muster.webhook" (list . "/mutate/workloads") | nindent 2 }}
  reinvocationPolicy: IfNeeded
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [cronjobs], operations: [CREATE, UPDATE], scope: Namespaced}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE], scope: Namespaced}
  matchConditions:
  - name: sets-a-user-a-control-or-a-mark
    expression: >-
      {{- include "muster.setsUserOrControl" . | nindent 6 }}
      || (
      {{- include "muster.handsMarksDown" . | nindent 6 }}
      ) && (
      {{- include "muster.newOrEdited" . | nindent 6 }}
      )
# A Deployment's own ReplicaSets are never sent, so their templates stay equal to its.
- name: user.replicas.muster.dev
  {{- include "muster.webhook" (list . "/mutate/users") | nindent 2 }}
  reinvocationPolicy: IfNeeded
  rules:
  - {apiGroups: [apps], apiVersions: [v1], resources: [replicasets], operations: [CREATE, UPDATE], scope: Namespaced}
  - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE], scope: Namespaced}
  matchConditions:
  - name: sets-a-user-or-a-control
    expression: >-
      {{ include "muster.notAController" . }} && (
      {{- include "muster.setsUserOrControl" . | nindent 6 }}
      )
- name: user.resources.muster.dev
  {{- include "muster.webhook" (list . "/mutate/users") | nindent 2 }}
  reinvocationPolicy: IfNeeded
  rules:
  - {apiGroups: [muster.dev], apiVersions: [v1alpha1], resources: [reservations], operations: [CREATE, UPDATE], scope: Namespaced}
  {{- range .Values.customWorkloads }}
  - {apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: [{{ .resource | quote }}], operations: [CREATE, UPDATE], scope: Namespaced}
  {{- end }}
  matchConditions:
  - name: could-set-a-user
    expression: >-
      oldObject == null
      || object.metadata.?annotations[?'muster.dev/user'] != oldObject.metadata.?annotations[?'muster.dev/user']
      || request.resource.group != 'muster.dev' && object.?spec != oldObject.?spec
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: muster
  labels:
    {{- include "muster.labels" . | nindent 4 }}
  {{- if .Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/muster-webhook
  {{- end }}
webhooks:
# The API server does the routine checks, so that an ordinary pod is never sent here.
- name: validate.pods.muster.dev
  {{- include "muster.webhook" (list . "/validate/pods") | nindent 2 }}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE], scope: Namespaced}
  # A status write can change labels and annotations too.
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE], scope: Namespaced}
  matchConditions:
  # One expression, since the API server evaluates every condition even after one has failed.
  - name: could-pass-the-gate-or-change-our-marks
    expression: >-
      {{ include "muster.notTheOperator" . }} && (request.operation == 'CREATE' ? (
      {{- if not .Values.observe }}
      !object.spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster.dev/admission')
      || object.spec.?nodeName.orValue('') != '' ||
      {{- end }}
      object.spec.?priorityClassName.orValue('').startsWith('muster-placeholder-')
      || 'muster.dev/placeholder' in object.metadata.?labels.orValue({})
      || has(object.metadata.annotations)
      && {{ include "muster.operatorAnnotations" . }}.exists(k, k in object.metadata.annotations)
      ) && {{ include "muster.notAMirrorPod" . }} : (
      object.spec.?schedulingGates.orValue([]).exists(g,
      !(g in oldObject.spec.?schedulingGates.orValue([])))
      || oldObject.spec.?schedulingGates.orValue([]).exists(g,
      g.name == 'muster.dev/admission' && !(g in object.spec.?schedulingGates.orValue([])))
      || object.metadata.?labels != oldObject.metadata.?labels
      && {{ include "muster.protectedLabels" . }}.exists(k,
      object.metadata.?labels[?k] != oldObject.metadata.?labels[?k])
      || object.metadata.?annotations != oldObject.metadata.?annotations
      && ({{ include "muster.protectedAnnotations" . }}.exists(k,
      object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])
      || !(object.metadata.?annotations[?'muster.dev/hold'].orValue('true') in ['true', 'false'])
      || !object.metadata.?annotations[?'muster.dev/priority'].orValue('0').matches('^-?[0-9]{1,9}$'))))
# A resize passes no gate, so it is checked against the queue's max here.
- name: resize.pods.muster.dev
  {{- include "muster.webhook" (list . "/validate/pods" "remembers") | nindent 2 }}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/resize], operations: [UPDATE], scope: Namespaced}
# It only warns, so nothing depends on it.
- name: warn.workloads.muster.dev
  {{- include "muster.webhook" (list . "/validate/workloads" "optional") | nindent 2 }}
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE], scope: Namespaced}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE], scope: Namespaced}
  matchConditions:
  - name: could-be-warned-about
    expression: >-
      {{ include "muster.notTheOperator" . }} && !has(object.metadata.deletionTimestamp) && (
      {{- include "muster.handsMarksDown" . | nindent 6 }}
      || [{{ include "muster.template" "object" }}, {{ include "muster.podTemplate" . }}].exists(t,
      t.?metadata.?labels.orValue({}).exists(k, k in ['stateAware', 'disableStateAware'] || k.matches({{ include "muster.markKeys" . }}))
      || t.?metadata.?annotations.orValue({}).exists(k, k != 'muster.dev/user' && k.matches({{ include "muster.markKeys" . }}))
      || t.?spec.?managedBy.orValue('').matches({{ include "muster.markKeys" . }})
      || t.?spec.?schedulingGates.orValue([]).exists(g, g.name.matches({{ include "muster.markKeys" . }}))
      || t.?spec.?nodeName.orValue('') != ''
      || t.?spec.?priorityClassName.orValue('').startsWith('muster-placeholder-'))
      || object.spec.?managedBy.orValue('').matches({{ include "muster.markKeys" . }}))
# These two can hold back pods that their gang waits for, and their author sees no pod's warnings.
- name: warn.leaders.muster.dev
  {{- include "muster.webhook" (list . "/validate/workloads" "optional") | nindent 2 }}
  rules:
  - {apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], resources: [jobsets], operations: [CREATE, UPDATE], scope: Namespaced}
  - {apiGroups: [leaderworkerset.x-k8s.io], apiVersions: ["*"], resources: [leaderworkersets], operations: [CREATE, UPDATE], scope: Namespaced}
  matchConditions:
  - name: new-or-edited
    expression: >-
      oldObject == null || object.?spec != oldObject.?spec
      || object.metadata.?annotations != oldObject.metadata.?annotations
# Flavors and Queues have no namespace, so the namespace selector lets all of them through.
- name: validate.resources.muster.dev
  {{- include "muster.webhook" (list . "/validate/resources") | nindent 2 }}
  rules:
  - apiGroups: [muster.dev]
    apiVersions: [v1alpha1]
    resources: [flavors, queues, podgroups, reservations]
    operations: [CREATE, UPDATE]
  matchConditions:
  # The garbage collector must be able to drop its finalizers while the webhook is down.
  - name: new-or-spec-changed
    expression: request.operation == 'CREATE' || object.?spec != oldObject.?spec
