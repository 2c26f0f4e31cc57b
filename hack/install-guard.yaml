# Part of install.yaml. `kubectl delete -f` goes through the file in order, so this is still in force
# when it comes to the Namespace and the CRDs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-keep
  labels: {app.kubernetes.io/name: muster}
spec:
  matchConstraints:
    objectSelector:
      matchLabels: {muster.dev/keep: "true"}
    resourceRules:
    - {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
    - operations: [DELETE]
      apiGroups: [apiextensions.k8s.io]
      apiVersions: [v1]
      resources: [customresourcedefinitions]
  validations:
  - expression: "false"
    reason: Forbidden
    message: >-
      kept, because your Flavors, Queues, PodGroups, Reservations or usage records would go with it.
      To delete it anyway, remove its label muster.dev/keep. This guard is deleted with the rest of
      install.yaml, so a second `kubectl delete -f` is not refused
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-keep
  labels: {app.kubernetes.io/name: muster}
spec:
  policyName: muster-keep
  validationActions: [Deny]
