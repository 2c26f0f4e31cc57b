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
# Only a Job that knows something its pods need is sent, so others never depend on the webhook.
- name: prepare.jobs.muster.dev
  {{- include "muster.webhook" (list . "/mutate/jobs") | nindent 2 }}
  reinvocationPolicy: IfNeeded
  rules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}
  matchConditions:
  - name: has-a-mark-for-its-pods
    expression: >-
      'muster.dev/gang' in object.spec.template.?metadata.?annotations.orValue({})
      || 'muster.dev/gang' in object.metadata.?annotations.orValue({})
      {{- if (.Values.dialects).kueue }}
      || 'kueue.x-k8s.io/queue-name' in object.metadata.?labels.orValue({})
      {{- end }}
      {{- if (.Values.dialects).volcano }}
      || ['scheduling.volcano.sh/queue-name', 'scheduling.volcano.sh/group-min-member'].exists(k,
      k in object.metadata.?annotations.orValue({}))
      {{- end }}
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
      && {{ include "muster.protectedAnnotations" . }}.exists(k,
      object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])))
# Queues have no namespace, so the namespace selector lets all of them through.
- name: validate.resources.muster.dev
  {{- include "muster.webhook" (list . "/validate/resources") | nindent 2 }}
  rules:
  - apiGroups: [muster.dev]
    apiVersions: [v1alpha1]
    resources: [queues, podgroups, reservations]
    operations: [CREATE, UPDATE]
  matchConditions:
  # The garbage collector must be able to drop its finalizers while the webhook is down.
  - name: new-or-spec-changed
    expression: request.operation == 'CREATE' || object.?spec != oldObject.?spec
