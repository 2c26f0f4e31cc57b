apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [mpg]
    categories: [muster]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Queue, type: string, jsonPath: .status.queue}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Min, type: integer, jsonPath: .status.minMember}
    - {name: Members, type: integer, jsonPath: .status.members}
    - {name: Bound, type: integer, jsonPath: .status.bound}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Admitted")].reason'}
    - {name: Message, type: string, jsonPath: .status.message, priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          A PodGroup is a gang: its pods start together or not at all. Pods join it with the label
          muster.dev/pod-group.
        type: object
        required: [spec]
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          fieldPath: .metadata.name
          message: pods carry this name in a label, so shorten it to at most 63 characters
        - rule: >-
            !has(oldSelf.status) || !has(oldSelf.status.phase) || !(oldSelf.status.phase in ['Admitted', 'Running'])
            || has(self.spec.queue) == has(oldSelf.spec.queue)
            && (!has(self.spec.queue) || self.spec.queue == oldSelf.spec.queue)
          fieldPath: .spec.queue
          message: cannot be changed once the gang is admitted; delete the PodGroup and create it again
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
          spec:
            description: The gang's size, as either minMember or roles, and its time limit.
            type: object
            x-kubernetes-validations:
            - rule: has(self.minMember) != has(self.roles)
              message: set exactly one of minMember and roles
            properties:
              queue:
                description: >-
                  The Queue that is charged, whatever the pods name. If unset, the queue is found
                  as for a pod. It can be changed only while the gang is not admitted.
                type: string
                maxLength: 63
                x-kubernetes-validations:
                - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  message: must be the name of a Queue, in lower-case letters, digits, '-' and '.'
              minMember:
                description: How many pods must be able to start before any does. Not with roles.
                type: integer
                format: int32
                minimum: 1
                maximum: 10000
              minResources:
                description: >-
                  The size of the whole gang, by resource name, for when its later pods' sizes are
                  not known. What its minimum does not account for is held until the timeout.
                type: object
                maxProperties: 64
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  maxLength: 64
              flavors:
                description: >-
                  The Flavors that the gang may run on, in the order in which they are tried. It
                  narrows and reorders the queue's list. A change applies to the next run.
                type: array
                maxItems: 32
                items: &flavor
                  type: string
                  maxLength: 63
                  x-kubernetes-validations:
                  - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    message: must be the name of a Flavor, in lower-case letters, digits, '-' and '.'
              topology:
                description: >-
                  How close together the gang's pods must be, by node labels. A change applies to
                  the next run.
                type: object
                properties: &topology
                  required:
                    description: The key of a node label. All are on nodes with one value of it.
                    type: string
                    maxLength: 317
                  preferred:
                    description: The key of a node label. They span as few of its values as can be.
                    type: string
                    maxLength: 317
                  slices:
                    description: Keeps each run of neighbouring ranks in one domain.
                    type: object
                    required: [size, required]
                    properties:
                      size:
                        description: How many ranks make a slice.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 10000
                      required:
                        description: The key of a node label. A slice is on nodes with one value of it.
                        type: string
                        minLength: 1
                        maxLength: 317
              roles:
                description: >-
                  The kinds of member, each with its own minimum. A pod names its role with the
                  label muster.dev/role. Not with minMember.
                type: array
                minItems: 1
                maxItems: 32
                x-kubernetes-validations:
                - rule: self.all(a, self.exists_one(b, a.name == b.name))
                  message: two roles have the same name; give each its own
                - rule: self.map(r, r.minMember).sum() <= 10000
                  message: the roles' minMember must add up to at most 10000; split the gang
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      description: The value of the muster.dev/role label on the role's pods.
                      type: string
                      maxLength: 63
                      x-kubernetes-validations:
                      - rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                        message: >-
                          must be a label value: use letters and digits, with '-', '_' or '.'
                          only between them
                    minMember:
                      description: How many pods of this role the gang needs. It may be 0.
                      type: integer
                      format: int32
                      default: 1
                      minimum: 0
                      maximum: 10000
                    resources:
                      description: >-
                        The requests of one pod, by resource name. If set, the role's quota and
                        room are held before its pods exist. Quote fractions ("0.5") or write them
                        as 500m.
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        maxLength: 64
                        # Older API servers price an int-or-string at 3 MB whatever its maxLength, which rules
                        # out matches() and even ==. The ends show the usual slips; the webhook does the rest.
                        x-kubernetes-validations:
                        - rule: >-
                            type(self) in [int] ? self >= 0 : size(self) > 0
                            && self.charAt(0) in ['+', '.', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
                            && self.charAt(size(self) - 1) in ['.', '0', '1', '2', '3', '4', '5', '6', '7',
                            '8', '9', 'n', 'u', 'm', 'k', 'M', 'G', 'T', 'P', 'E', 'i']
                          message: must be a quantity of zero or more, such as 8, 500m or 16Gi
                    labels:
                      description: >-
                        The labels of the role's pods, used only to match the role's own affinity
                        and spread terms. Placeholders do not carry them.
                      type: object
                      additionalProperties:
                        type: string
                    nodeSelector:
                      description: Where the role's room may be held, as in a pod's spec.
                      type: object
                      additionalProperties:
                        type: string
                    tolerations:
                      description: The taints that the role's pods tolerate, as in a pod's spec.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    affinity:
                      description: The affinity of the role's pods, as in a pod's spec.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    topologySpreadConstraints:
                      description: How the role's pods are spread, as in a pod's spec.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    flavors:
                      description: The Flavors that the role's pods may run on. They all get the same one.
                      type: array
                      maxItems: 32
                      items: *flavor
                    topology:
                      description: How close together the role's pods must be, by node labels.
                      type: object
                      properties: *topology
              timeout:
                description: >-
                  How long the gang may be incomplete, infeasible or below its minimum, such as 15m.
                  Waiting its turn does not count.
                default: 15m
                type: string
                maxLength: 64
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  message: must be a duration such as 90s, 15m or 1h30m; write a day as 24h
              readyTimeout:
                description: >-
                  How long its minimum may be bound and not started, as when an image cannot be
                  pulled. Then onTimeout applies. If unset, there is no limit.
                type: string
                maxLength: 64
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  message: must be a duration such as 90s, 15m or 1h30m; write a day as 24h
              onTimeout:
                description: >-
                  What happens at the timeout. Requeue rolls the gang back and tries again later.
                  Release admits its pods one by one. Fail gives up.
                type: string
                enum: [Requeue, Release, Fail]
                default: Requeue
              hold:
                description: Keeps the gang waiting. It keeps its age, and no room is kept for it. It can be changed.
                type: boolean
              priority:
                description: Orders the gang within its queue, after pod priority. Higher is first. It can be changed.
                type: integer
                format: int32
                minimum: -2147483648
                maximum: 2147483647
          status:
            description: What the operator last saw and decided.
            type: object
            properties:
              phase:
                description: Where the gang is in its life.
                type: string
                enum: [Pending, Infeasible, Admitted, Running, Finished, Failed]
              message:
                description: The gang's state, in words and numbers.
                type: string
              queue:
                description: The queue that is charged.
                type: string
              user:
                description: Who submitted the gang's pods.
                type: string
              minMember:
                description: The gang's minimum over all roles, as it follows its pods' controller.
                type: integer
              members:
                description: Pods that belong to the gang.
                type: integer
              bound:
                description: Members that have a node.
                type: integer
              succeeded:
                description: Members of this run that have finished successfully.
                type: integer
              runs:
                description: How often it has started whole.
                type: integer
              attempts:
                description: How often the gang has timed out and been requeued.
                type: integer
              rollingBack:
                description: It was left half bound or was preempted, and its members are being evicted.
                type: boolean
              released:
                description: The gang timed out, and its pods are admitted one by one.
                type: boolean
              admittedAt:
                description: When the gang was granted its quota and room.
                type: string
                format: date-time
              startedAt:
                description: When the minimum of this run was bound.
                type: string
                format: date-time
              stalledSince:
                description: Since when the timeout has been running.
                type: string
                format: date-time
              retryAt:
                description: When a requeued gang is next considered.
                type: string
                format: date-time
              position:
                description: Its place among the waiting work of its queue, from 1.
                type: integer
              estimatedStart:
                description: When it should start, by declared durations. If unset, startUnknown says why.
                type: string
                format: date-time
              startUnknown:
                description: Why there is no estimatedStart, as one word such as NoDuration.
                type: string
              conditions:
                description: The latest observations, one for each type.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type:
                      description: What is observed.
                      type: string
                    status:
                      description: Whether it holds.
                      type: string
                      enum: ["True", "False", Unknown]
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    message:
                      description: The cause, in words and numbers.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The metadata.generation that this was judged from.
                      type: integer
                      format: int64
