apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    singular: reservation
    shortNames: [mrsv]
    categories: [muster]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.reserved
    additionalPrinterColumns:
    - {name: Queue, type: string, jsonPath: .status.queue}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Replicas, type: integer, jsonPath: .spec.replicas}
    - {name: Reserved, type: integer, jsonPath: .status.reserved}
    - {name: Claimed, type: integer, jsonPath: .status.claimed}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Admitted")].reason'}
    - {name: Mode, type: string, jsonPath: .spec.mode, priority: 1}
    - {name: Expires, type: string, jsonPath: .status.expiresAt, priority: 1}
    - {name: Message, type: string, jsonPath: .status.message, priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          A Reservation holds quota and room on nodes for pods that may not exist yet. Pods claim
          a place with the label muster.dev/reservation.
        type: object
        required: [spec]
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          fieldPath: .metadata.name
          message: pods carry this name in a label, so shorten it to at most 63 characters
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
            description: How many places to hold, of what shape, and for how long.
            type: object
            required: [template]
            x-kubernetes-validations:
            - rule: has(self.queue) == has(oldSelf.queue) && (!has(self.queue) || self.queue == oldSelf.queue)
              fieldPath: .queue
              message: cannot be changed; delete the Reservation and create it again
            - rule: has(self.flavors) == has(oldSelf.flavors) && (!has(self.flavors) || self.flavors == oldSelf.flavors)
              fieldPath: .flavors
              message: cannot be changed; delete the Reservation and create it again
            - rule: has(self.topology) == has(oldSelf.topology) && (!has(self.topology) || self.topology == oldSelf.topology)
              fieldPath: .topology
              message: cannot be changed; delete the Reservation and create it again
            - rule: self.mode != 'Trickle' || !has(self.topology) || !has(self.topology.slices)
              fieldPath: .topology.slices
              message: Trickle gathers places one by one; remove slices, or use the mode AllOrNothing
            properties:
              queue:
                description: >-
                  The Queue that is charged, whatever the pods name. If unset, it is the
                  namespace's queue. It cannot be changed.
                type: string
                maxLength: 63
                x-kubernetes-validations:
                - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  message: must be the name of a Queue, in lower-case letters, digits, '-' and '.'
              replicas:
                description: How many places to hold. It can be changed, also by kubectl scale.
                type: integer
                format: int32
                default: 1
                minimum: 0
                maximum: 10000
              template:
                description: >-
                  A pod template that gives the shape of one place. Only its scheduling fields
                  matter. It cannot be changed.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot be changed; delete the Reservation and create it again
              flavors:
                description: >-
                  The Flavors that the places may be on, in the order in which they are tried. It
                  narrows and reorders the queue's list. It cannot be changed.
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 63
                  x-kubernetes-validations:
                  - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    message: must be the name of a Flavor, in lower-case letters, digits, '-' and '.'
              topology:
                description: >-
                  How close together the places must be, by node labels. It cannot be changed.
                type: object
                properties:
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
              mode:
                description: >-
                  AllOrNothing offers no place until it has them all. Trickle gathers places as
                  they come, and each can be claimed at once. It cannot be changed.
                type: string
                enum: [AllOrNothing, Trickle]
                default: AllOrNothing
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot be changed; delete the Reservation and create it again
              startTime:
                description: When the room is wanted, such as 2027-01-04T09:00:00Z. Unset means now.
                type: string
                format: date-time
              ttl:
                description: >-
                  How long the Reservation lasts once it is Available, such as 24h. Then unclaimed
                  room is released.
                default: 24h
                type: string
                maxLength: 64
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  message: must be a duration such as 90s, 15m or 1h30m; write a day as 24h
          status:
            description: What the operator last saw and decided.
            type: object
            properties:
              phase:
                description: Where the Reservation is in its life.
                type: string
                enum: [Pending, Infeasible, Reserving, Available, Expired]
              message:
                description: The Reservation's state, in words and numbers.
                type: string
              queue:
                description: The queue that is charged.
                type: string
              reserved:
                description: Places that are held, the claimed ones included.
                type: integer
              claimed:
                description: Places that a pod is using.
                type: integer
              nodes:
                description: Where the places are.
                type: array
                items:
                  type: object
                  required: [name, count]
                  properties:
                    name:
                      description: The node's name.
                      type: string
                    count:
                      description: Places on this node.
                      type: integer
              requeuedAt:
                description: >-
                  When it last went to the back of the line, for asking for more places or another
                  time, or because a place was reclaimed.
                type: string
                format: date-time
              availableAt:
                description: When the Reservation first became Available.
                type: string
                format: date-time
              expiresAt:
                description: When unclaimed room is released.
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
