apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    shortNames: [mq]
    categories: [muster]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Parent, type: string, jsonPath: .spec.parent}
    - {name: Running, type: integer, jsonPath: .status.runningPods}
    - {name: Waiting, type: integer, jsonPath: .status.waitingPods}
    - {name: Used, type: string, jsonPath: .status.used}
    - {name: Max, type: string, jsonPath: .spec.max}
    - {name: Guaranteed, type: string, jsonPath: .spec.guaranteed, priority: 1}
    - {name: Borrowed, type: string, jsonPath: .status.borrowed, priority: 1}
    - {name: Paused, type: boolean, jsonPath: .spec.paused, priority: 1}
    - {name: Draining, type: boolean, jsonPath: .spec.draining, priority: 1}
    - {name: Message, type: string, jsonPath: .status.message, priority: 1}
    - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          A Queue is a share of the cluster. Its pods wait behind a scheduling gate until the
          queue and all its ancestors have quota for them. Queues form a tree.
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          fieldPath: .metadata.name
          message: pods carry this name in a label, so shorten it to at most 63 characters
        - rule: "!has(self.spec) || !has(self.spec.parent) || self.spec.parent != self.metadata.name"
          fieldPath: .spec.parent
          message: a Queue cannot be its own parent; name another Queue or remove the field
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
            # No defaults here: they would hide the chart's queueDefaults.
            description: Limits and policy. The chart value queueDefaults fills the fields left unset.
            type: object
            properties:
              parent:
                description: >-
                  The Queue above this one, whose limits also apply. A parent's own pods count as
                  one more child, with no guarantee.
                type: string
                maxLength: 63
                x-kubernetes-validations:
                - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  message: must be the name of a Queue, in lower-case letters, digits, '-' and '.'
              guaranteed:
                description: >-
                  What the queue can count on, by resource name. It is lent out while idle and
                  taken back on demand. Quote fractions ("0.5") or write them as 500m.
                type: object
                maxProperties: 64
                additionalProperties: &quantity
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
              max:
                description: >-
                  The most that the queue and its descendants may use together, by resource name;
                  "pods" counts pods. An unlisted resource is unlimited, and zero means zero. Quote
                  fractions ("0.5") or write them as 500m.
                type: object
                maxProperties: 64
                additionalProperties: *quantity
              flavors:
                description: >-
                  The Flavors that the queue may use, in the order in which they are tried, each with
                  its own limits. If unset, it may use any. guaranteed and max count over all together.
                type: array
                maxItems: 32
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      description: The Flavor's name.
                      type: string
                      maxLength: 63
                      x-kubernetes-validations:
                      - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        message: must be the name of a Flavor, in lower-case letters, digits, '-' and '.'
                    guaranteed:
                      description: What the queue can count on in this flavor, by resource name.
                      type: object
                      maxProperties: 64
                      additionalProperties: *quantity
                    max:
                      description: The most that the queue and its descendants may use of this flavor.
                      type: object
                      maxProperties: 64
                      additionalProperties: *quantity
              placement:
                description: >-
                  Which pods are steered to the fullest nodes that fit. PackDevices steers those that
                  ask for devices, and Pack all. Scheduler leaves the choice to kube-scheduler.
                type: string
                enum: [PackDevices, Pack, Scheduler]
              weight:
                description: The queue's part of what is spare, relative to its siblings.
                type: number
                minimum: 0
                exclusiveMinimum: true
              namespaceSelector:
                description: The namespaces that may use the queue, by label. Empty selects all.
                type: object
                x-kubernetes-map-type: atomic
                properties:
                  matchLabels:
                    description: Labels that the namespace must have.
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    description: Requirements that the namespace's labels must all meet.
                    type: array
                    maxItems: 64
                    items:
                      type: object
                      required: [key, operator]
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        fieldPath: .values
                        message: give values with In and NotIn, and none with Exists and DoesNotExist
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label is compared with the values.
                          type: string
                          enum: [In, NotIn, Exists, DoesNotExist]
                        values:
                          description: The values for In and NotIn.
                          type: array
                          items:
                            type: string
              ordering:
                description: >-
                  The order of waiting work of equal pod priority. Fifo is oldest first. Fair evens
                  out applications, and FairUser users. StateAware lets one application start at a
                  time. ShortestFirst goes by the muster.dev/duration annotation.
                type: string
                enum: [Fifo, Fair, FairUser, StateAware, ShortestFirst]
              startingTimeout:
                description: >-
                  With StateAware, how long an application may wait for its second pod before the
                  next application starts.
                type: string
                maxLength: 64
                x-kubernetes-validations: &duration
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  message: must be a duration such as 90s, 15m or 1h30m; write a day as 24h
              overtakeFor:
                description: How long later work may pass work that is blocked, such as 5m.
                type: string
                maxLength: 64
                x-kubernetes-validations: *duration
              maxRunningApplications:
                description: The most applications that may run at once in the queue and below it.
                type: integer
                format: int32
                minimum: 0
              whenFull:
                description: >-
                  What work does when it has quota but no node has room. Wait keeps it gated.
                  ScaleUp shows it to the cluster's autoscaler.
                type: string
                enum: [Wait, ScaleUp]
              scaleUpTimeout:
                description: >-
                  With ScaleUp, how long a part of the room is held while the other nodes arrive.
                  Then it is released and the work backs off.
                type: string
                maxLength: 64
                x-kubernetes-validations: *duration
              preemption:
                description: When the queue's waiting work may evict running work.
                type: object
                properties:
                  policy:
                    description: >-
                      Never evicts nothing. Reclaim takes the guarantee back from queues that are
                      above theirs. ReclaimAndPriority also evicts lower-priority work of this queue.
                    type: string
                    enum: [Never, Reclaim, ReclaimAndPriority]
                  delay:
                    description: How long work waits before it may evict, such as 30s.
                    type: string
                    maxLength: 64
                    x-kubernetes-validations: *duration
                  deadline:
                    description: >-
                      Once work within the guarantee has waited this long, the room is taken from any
                      borrower, whatever its priority, Reservation, disruption budget or grace period.
                    type: string
                    maxLength: 64
                    x-kubernetes-validations: *duration
                  fence:
                    description: Work in this queue and below it evicts nothing outside it.
                    type: boolean
              bookingHorizon:
                description: A Reservation whose startTime is further off keeps nothing from its room yet.
                type: string
                maxLength: 64
                x-kubernetes-validations: *duration
              paused:
                description: Admit nothing new. Running pods are left alone.
                type: boolean
              draining:
                description: Work that exists finishes, and newer work waits. See the condition Drained.
                type: boolean
              aliases:
                description: >-
                  Other systems' names for the queue, such as Kueue's LocalQueues and YuniKorn's paths.
                  In muster.dev/preferred-queue they count ahead of Queues' own names, with no fallback.
                  If several Queues have the same alias, the first by name gets the work.
                type: array
                maxItems: 1000
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      description: The name that work gives, in lower case, such as root.data.etl.
                      type: string
                      maxLength: 512
                      pattern: ^[^A-Z,\s]+$
                    namespace:
                      description: The only namespace in which it counts, ahead of an alias with none.
                      type: string
                      maxLength: 63
              parentOnly:
                description: The queue takes no work of its own. Work must name a queue below it.
                type: boolean
              perUser:
                description: The limits of each user in the queue. Work that has no user has none.
                type: object
                properties:
                  max:
                    description: The most that one user may use, by resource name.
                    type: object
                    maxProperties: 64
                    additionalProperties: *quantity
                  maxRunningApplications:
                    description: The most applications that one user may run at once.
                    type: integer
                    format: int32
                    minimum: 0
              users:
                description: Exceptions to perUser.
                type: array
                maxItems: 1000
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      description: The user's name, as in the annotation muster.dev/user.
                      type: string
                      minLength: 1
                      maxLength: 512
                    max:
                      description: The most that this user may use, by resource name.
                      type: object
                      maxProperties: 64
                      # A rule on 64,000 values would pass the cost limit, so the webhook checks them.
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        maxLength: 64
                    maxRunningApplications:
                      description: The most applications that this user may run at once.
                      type: integer
                      format: int32
                      minimum: 0
              fairShare:
                description: Past use counts in the order, between the queue's children and between its users.
                type: object
                properties:
                  halfLife:
                    description: After this long, past use counts half. More than zero; 168h if unset.
                    type: string
                    maxLength: 64
                    x-kubernetes-validations: &positiveDuration
                    - rule: self.matches('^(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+$') && self.matches('[1-9]')
                      message: must be a duration above zero, such as 90s, 15m or 1h30m; write a day as 24h
              budget:
                description: The resource-hours that the queue may use in a period. Running work is not stopped.
                type: object
                properties:
                  period:
                    description: How often the budget renews. Week if unset.
                    type: string
                    enum: [Day, Week, Month]
                  hours:
                    description: The hours for each period, by resource name. An unlisted resource is unlimited.
                    type: object
                    maxProperties: 64
                    additionalProperties: *quantity
                  whenSpent:
                    description: >-
                      Wait, as when unset, admits nothing until the budget renews. With Borrow the
                      queue loses its guarantee and goes last until then.
                    type: string
                    enum: [Wait, Borrow]
              maxDuration:
                description: Work that runs longer is evicted. Work that declares no duration is taken to declare this.
                type: string
                maxLength: 64
                x-kubernetes-validations: *positiveDuration
              shortJobs:
                description: Lets short work go first, at a bounded cost to the rest.
                type: object
                required: [upTo, mayDelay]
                properties:
                  upTo:
                    description: The longest declared duration that counts as short, such as 5m.
                    type: string
                    maxLength: 64
                    x-kubernetes-validations: *duration
                  mayDelay:
                    description: How long short work may delay any other work, in all.
                    type: string
                    maxLength: 64
                    x-kubernetes-validations: *duration
          status:
            description: What the operator last saw.
            type: object
            properties:
              used:
                description: What is charged to the queue and its descendants, by resource name.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
              borrowed:
                description: The part of used that is above the guarantee.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
              flavors:
                description: The same two, for each flavor.
                type: array
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      description: The Flavor's name.
                      type: string
                    used:
                      description: What is charged to the queue and its descendants in this flavor.
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                    borrowed:
                      description: The part of used that is above the guarantee in this flavor.
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
              budget:
                description: How the budget stands in this period.
                type: object
                properties:
                  spentPercent:
                    description: How much of it is spent, by resource name.
                    type: object
                    additionalProperties:
                      type: integer
                  renewsAt:
                    description: When the next period begins.
                    type: string
                    format: date-time
              drainingSince:
                description: When the queue began to drain. Work created later waits.
                type: string
                format: date-time
              waitingPods:
                description: Pods that are still gated.
                type: integer
              runningPods:
                description: Pods that are admitted and have not ended.
                type: integer
              message:
                description: The queue's state, in words.
                type: string
              waiting:
                description: Why pods wait, grouped by cause.
                type: array
                items:
                  type: object
                  properties:
                    reason:
                      description: The cause, as in the pods' muster.dev/Admitted condition.
                      type: string
                    message:
                      description: The cause, in words and numbers.
                      type: string
                    pods:
                      description: How many pods wait for this cause.
                      type: integer
              applications:
                description: With StateAware ordering, up to 20 of the newest running applications.
                type: array
                items:
                  type: object
                  properties:
                    namespace:
                      description: The namespace of its pods.
                      type: string
                    id:
                      description: Its applicationId.
                      type: string
                    state:
                      description: Starting until its second pod or startingTimeout, then Running.
                      type: string
                    pods:
                      description: How many of its pods are admitted.
                      type: integer
                    tags:
                      description: Has application.stateaware.disable if it opts out of Starting.
                      type: object
                      additionalProperties:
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
