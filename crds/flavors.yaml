apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: flavors.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: Flavor
    listKind: FlavorList
    plural: flavors
    singular: flavor
    categories: [muster]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Nodes, type: integer, jsonPath: .status.nodes}
    - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Message, type: string, jsonPath: .status.message, priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          A Flavor is a kind of node, such as those with one model of GPU. Queues set guarantees
          and limits by flavor, and work lists the flavors that it can run on.
        type: object
        required: [spec]
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          fieldPath: .metadata.name
          message: other objects list this name, so shorten it to at most 63 characters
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
            description: Which nodes are of this flavor, and what a pod needs to run on them.
            type: object
            required: [nodeSelector]
            properties:
              nodeSelector:
                description: >-
                  The labels that its nodes have. A node may be in only one Flavor. Pods that are
                  admitted to the flavor get these entries.
                type: object
                minProperties: 1
                maxProperties: 64
                x-kubernetes-map-type: atomic
                additionalProperties:
                  type: string
              tolerations:
                description: Given to the pods that are admitted to the flavor, as in a pod's spec.
                type: array
                maxItems: 64
                items:
                  type: object
                  properties:
                    key:
                      description: The taint's key. Empty, with the operator Exists, matches all.
                      type: string
                    operator:
                      description: Equal, the default, compares the value. Exists takes any.
                      type: string
                    value:
                      description: The taint's value, for the operator Equal.
                      type: string
                    effect:
                      description: NoSchedule, PreferNoSchedule or NoExecute. Empty matches all.
                      type: string
                    tolerationSeconds:
                      description: With NoExecute, how long a pod may stay once the taint is added.
                      type: integer
                      format: int64
          status:
            description: What the operator last saw.
            type: object
            properties:
              nodes:
                description: How many nodes are of this flavor.
                type: integer
              capacity:
                description: What those nodes offer together, by resource name.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
              used:
                description: What is charged to the flavor, by resource name.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
              message:
                description: The Flavor's state, in words.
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
