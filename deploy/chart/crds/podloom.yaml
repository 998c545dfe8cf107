apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingpolicies.podloom.dev
spec:
  group: podloom.dev
  scope: Cluster
  names:
    kind: SchedulingPolicy
    plural: schedulingpolicies
    singular: schedulingpolicy
    categories:
      - podloom
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
        - name: Reason
          type: string
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
        - name: Matched
          type: integer
          jsonPath: ".status.matched"
        - name: Up-to-date
          type: integer
          jsonPath: ".status.upToDate"
        - name: Pending
          type: integer
          jsonPath: ".status.pending"
        - name: Failed
          type: integer
          jsonPath: ".status.failed"
        - name: Halted
          type: string
          jsonPath: ".status.conditions[?(@.type==\"Halted\")].status"
        - name: Mode
          type: string
          jsonPath: ".status.mode"
        - name: Rollout
          type: string
          jsonPath: ".status.conditions[?(@.type==\"Progressing\")].reason"
        - name: In-flight
          type: string
          jsonPath: ".status.inFlightSummary"
        - name: Age
          type: date
          jsonPath: ".metadata.creationTimestamp"
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          properties:
            spec:
              type: object
              properties:
                order:
                  type: integer
                  description: "Lower runs first; ties go by name. Default 100."
                mode:
                  type: string
                  enum:
                    - Enforce
                    - Audit
                  description: "Enforce, the default, or Audit: report what would change, and change and deny nothing."
                match:
                  type: object
                  properties:
                    kinds:
                      type: array
                      items:
                        type: string
                      description: "Workload kinds. A Pod counts as the kind of workload that made it."
                      x-kubernetes-validations:
                        - rule: "size(self) > 0 || (oldSelf.hasValue() && size(oldSelf.value()) == 0)"
                          optionalOldSelf: true
                          message: "an empty list would match everything; if you mean that, leave the key out; to match nothing, delete the policy"
                    namespaces:
                      type: array
                      items:
                        type: string
                      description: "Namespace names, in which * and ? are wildcards."
                      x-kubernetes-validations:
                        - rule: "size(self) > 0 || (oldSelf.hasValue() && size(oldSelf.value()) == 0)"
                          optionalOldSelf: true
                          message: "an empty list would match everything; if you mean that, leave the key out; to match nothing, delete the policy"
                    namespaceSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          items:
                            description: "A condition on one label."
                            type: object
                            properties:
                              key:
                                type: string
                              operator:
                                description: "In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."
                                type: string
                              values:
                                type: array
                                items:
                                  type: string
                            required:
                              - key
                              - operator
                            x-kubernetes-preserve-unknown-fields: true
                      description: "Selects by the namespace's labels."
                      x-kubernetes-preserve-unknown-fields: true
                    selector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          items:
                            description: "A condition on one label."
                            type: object
                            properties:
                              key:
                                type: string
                              operator:
                                description: "In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."
                                type: string
                              values:
                                type: array
                                items:
                                  type: string
                            required:
                              - key
                              - operator
                            x-kubernetes-preserve-unknown-fields: true
                      description: "Selects by the pod's labels."
                      x-kubernetes-preserve-unknown-fields: true
                    names:
                      type: array
                      items:
                        type: string
                      description: "Workload names, in which * and ? are wildcards. A Pod has the name of its top-level owner."
                      x-kubernetes-validations:
                        - rule: "size(self) > 0 || (oldSelf.hasValue() && size(oldSelf.value()) == 0)"
                          optionalOldSelf: true
                          message: "an empty list would match everything; if you mean that, leave the key out; to match nothing, delete the policy"
                    when:
                      type: string
                      description: "A CEL expression that must be true."
                  description: "The workloads that the policy applies to. Absent means all."
                  x-kubernetes-preserve-unknown-fields: true
                exclude:
                  type: object
                  properties:
                    kinds:
                      type: array
                      items:
                        type: string
                      description: "Workload kinds. A Pod counts as the kind of workload that made it."
                    namespaces:
                      type: array
                      items:
                        type: string
                      description: "Namespace names, in which * and ? are wildcards."
                    namespaceSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          items:
                            description: "A condition on one label."
                            type: object
                            properties:
                              key:
                                type: string
                              operator:
                                description: "In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."
                                type: string
                              values:
                                type: array
                                items:
                                  type: string
                            required:
                              - key
                              - operator
                            x-kubernetes-preserve-unknown-fields: true
                      description: "Selects by the namespace's labels."
                      x-kubernetes-preserve-unknown-fields: true
                    selector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          items:
                            description: "A condition on one label."
                            type: object
                            properties:
                              key:
                                type: string
                              operator:
                                description: "In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."
                                type: string
                              values:
                                type: array
                                items:
                                  type: string
                            required:
                              - key
                              - operator
                            x-kubernetes-preserve-unknown-fields: true
                      description: "Selects by the pod's labels."
                      x-kubernetes-preserve-unknown-fields: true
                    names:
                      type: array
                      items:
                        type: string
                      description: "Workload names, in which * and ? are wildcards. A Pod has the name of its top-level owner."
                    when:
                      type: string
                      description: "A CEL expression that must be true."
                  description: "Workloads to leave out of those."
                  x-kubernetes-preserve-unknown-fields: true
                target:
                  type: string
                  enum:
                    - Templates
                    - Pods
                  description: "Templates, the default, or Pods: the operator edits Pods and leaves templates as written."
                lookups:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      apiVersion:
                        type: string
                        description: "Default v1."
                      kind:
                        type: string
                        description: "Any kind but Secret."
                      namespace:
                        type: string
                        description: "Default: the workload's."
                      name:
                        type: string
                        description: "With a name and no selector, the lookup gives that object or null. Otherwise it gives a list."
                      selector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties:
                              type: string
                          matchExpressions:
                            type: array
                            items:
                              description: "A condition on one label."
                              type: object
                              properties:
                                key:
                                  type: string
                                operator:
                                  description: "In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."
                                  type: string
                                values:
                                  type: array
                                  items:
                                    type: string
                              required:
                                - key
                                - operator
                              x-kubernetes-preserve-unknown-fields: true
                        description: "Selects by the objects' labels."
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                      - kind
                    x-kubernetes-preserve-unknown-fields: true
                  description: "Objects that expressions can read, as lookups.NAME."
                mutators:
                  type: array
                  items:
                    type: object
                    properties:
                      plugin:
                        description: "A bundled plugin, NAME for NAME.wasm in a plugin folder, or oci://HOST/REPOSITORY:TAG."
                        type: string
                      config:
                        description: "The plugin's settings."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      when:
                        description: "A CEL expression. The plugin runs only where it is true."
                        type: string
                      computed:
                        description: "Shaped like config, and merged over it. Every string in it is a CEL expression."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      onError:
                        description: "Fail, the default, or Skip: warn and go on when the plugin fails. A denial is never skipped."
                        type: string
                        enum:
                          - Fail
                          - Skip
                      grants:
                        description: "Narrows what the plugin declares to these grants."
                        type: array
                        items:
                          type: string
                    required:
                      - plugin
                    x-kubernetes-preserve-unknown-fields: true
                  description: "The plugins, which run in this order."
                denyNodeName:
                  type: boolean
                  description: "Deny pods that set nodeName, which bypasses the scheduler and so all placement."
                strict:
                  type: boolean
                  description: "The policy is a boundary: it judges the final result of every write, and its edits are never left out.\nDefault: true with guardrails, denyNodeName, or runtime-class with override."
                trace:
                  type: boolean
                  description: "Note this policy's edits in an annotation of each Pod that it edits. Default true."
                rollout:
                  type: object
                  properties:
                    existing:
                      type: string
                      enum:
                        - Never
                        - Paced
                        - Evict
                      description: "Never, the default: they change with their next template change. Paced: the controller edits them.\nEvict, for target: Pods: it replaces their Pods."
                    maxInFlight:
                      type: integer
                      minimum: 0
                      description: "How many workloads may be rolling out at once. Default 1."
                    timeoutSeconds:
                      type: integer
                      minimum: 0
                      description: "How long one workload may take to become healthy before the rollout halts. Default 600."
                    checkFit:
                      type: boolean
                      description: "Hold a workload whose rollout would not finish. Turn it off for pools that scale from zero. Default true."
                    poolsGrow:
                      type: boolean
                      description: "The node pools grow by themselves, so a lack of room alone holds no workload. Default false."
                    argoRollouts:
                      type: boolean
                      description: "Pace Argo Rollouts that have a template of their own. Default false."
                    paused:
                      type: boolean
                      description: "Start no further workload. Default false."
                    canary:
                      type: integer
                      minimum: 0
                      description: "Stop after this many workloads, until someone approves this revision of the policy."
                    canarySelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          items:
                            description: "A condition on one label."
                            type: object
                            properties:
                              key:
                                type: string
                              operator:
                                description: "In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."
                                type: string
                              values:
                                type: array
                                items:
                                  type: string
                            required:
                              - key
                              - operator
                            x-kubernetes-preserve-unknown-fields: true
                      description: "Labels of the workloads to try first."
                      x-kubernetes-preserve-unknown-fields: true
                    soakSeconds:
                      type: integer
                      minimum: 0
                      description: "How long the workloads on trial must stay healthy before the others follow. Default 60."
                    onFailure:
                      type: string
                      enum:
                        - Revert
                        - Keep
                      description: "Revert, the default: a workload that fails gets its earlier edits back. Keep: it stays as it is."
                    downtime:
                      type: string
                      enum:
                        - Hold
                        - Allow
                      description: "Hold, the default: a workload whose restart means downtime is left alone. Allow: it is restarted."
                    windows:
                      type: array
                      items:
                        type: object
                        properties:
                          schedule:
                            description: "When it opens, as a cron line of five fields, such as \"0 22 * * MON-FRI\"."
                            type: string
                          duration:
                            description: "How long it stays open, such as 90m or 4h."
                            type: string
                          timeZone:
                            description: "A name such as Europe/Berlin. Default UTC."
                            type: string
                        required:
                          - schedule
                          - duration
                        x-kubernetes-preserve-unknown-fields: true
                      description: "Workloads are started only inside one of these. Absent means at any time."
                  description: "What happens to workloads that are already running."
                  x-kubernetes-preserve-unknown-fields: true
                workloads:
                  type: array
                  items:
                    type: object
                    properties:
                      group:
                        description: "The API group, such as ray.io."
                        type: string
                      kind:
                        type: string
                      templatePaths:
                        description: "Where its pod templates are, such as spec.workerGroupSpecs[*].template."
                        type: array
                        items:
                          type: string
                      podSpecs:
                        description: "Where it takes a pod's fields with no template around them. Only commands on files edit these."
                        type: array
                        items:
                          type: object
                          properties:
                            path:
                              description: "Where the fields are, such as spec. A key that ends in ? is made if it is missing."
                              type: string
                            fields:
                              description: "The pod spec fields that the kind accepts there, such as nodeSelector. No others are written."
                              type: array
                              items:
                                type: string
                          required:
                            - path
                            - fields
                          x-kubernetes-preserve-unknown-fields: true
                      healthy:
                        description: "A CEL expression that is true once `object` has rolled out. With it, a Paced policy paces this kind."
                        type: string
                    required:
                      - group
                      - kind
                    x-kubernetes-preserve-unknown-fields: true
                  description: "Custom kinds that hold pod templates, or some of a pod's fields."
              description: "Which workloads to edit, and with which plugins."
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                  description: "Ready on every policy; Halted, Held and Progressing on a SchedulingPolicy."
                mode:
                  type: string
                  description: "Enforce or Audit."
                revision:
                  type: string
                  description: "Changes with the spec, the plugins and the looked-up objects, but not with paused, canary or windows."
                servesLastGood:
                  type: boolean
                  description: "The policy is not Ready, and the replicas serve what last worked, which they hold only in memory."
                plugins:
                  type: array
                  items:
                    type: object
                    properties:
                      plugin:
                        description: "As the policy names it."
                        type: string
                      version:
                        type: string
                      digest:
                        description: "Of the component; for an OCI reference, of the manifest that every replica pulls."
                        type: string
                      grants:
                        description: "The grants that it was accepted with. A replacement that asks for more is held."
                        type: array
                        items:
                          type: string
                  description: "The plugins in use."
                matched:
                  type: integer
                  minimum: 0
                  description: "Workloads or nodes that the policy matches."
                upToDate:
                  type: integer
                  minimum: 0
                  description: "Matched ones that need no edit."
                pending:
                  type: integer
                  minimum: 0
                  description: "Those that an edit, or the removal of one, has yet to reach."
                failed:
                  type: integer
                  minimum: 0
                  description: "Those that are denied, that a plugin fails on, or that are held."
                rollout:
                  type: object
                  properties:
                    revision:
                      type: string
                      description: "The revision of the policy that the rest is about."
                    since:
                      type: string
                      description: "Since when the policy gives its present edits."
                    soaked:
                      type: boolean
                      description: "Whether they have passed their trial."
                    onTrial:
                      type: array
                      items:
                        type: string
                      description: "The workloads that got them first."
                    needsApproval:
                      type: boolean
                      description: "Whether the rollout stops after its canaries."
                    sameEdits:
                      type: array
                      items:
                        type: string
                      description: "Earlier revisions that gave the same edits, and whose approval therefore holds."
                    tryFirst:
                      type: array
                      items:
                        type: string
                      description: "Workloads that earlier edits broke, and that the next trial begins with."
                    retried:
                      type: string
                      description: "The last value of the annotation podloom.dev/retry that was acted on."
                    pending:
                      type: string
                      description: "Fingerprints of the workloads that wait for edits, with those edits."
                    deferred:
                      type: string
                      description: "The same, where only an upgrade of podloom has changed the edits. Those wait for their next deploy."
                    blocked:
                      type: string
                      description: "Fingerprints of the workloads whose rollout is known not to finish."
                    lacksPodEdits:
                      type: boolean
                      description: "Whether podEdits has had no room for some workloads."
                    version:
                      type: string
                      description: "The version of podloom that wrote this."
                    lookups:
                      type: string
                      description: "A digest of the looked-up objects."
                  description: "How far the present edits have come."
                inFlight:
                  type: array
                  items:
                    type: object
                    properties:
                      workload:
                        description: KIND/NAMESPACE/NAME.
                        type: string
                      phase:
                        description: "Starting, Editing, RollingOut, Soaking, Watching, Relapsed, Deploying, Broken, Reverting, Reverted, Kept\nor Recovering."
                        type: string
                      revision:
                        description: "The last revision of the policy that gave it these edits."
                        type: string
                      edits:
                        description: "A digest of the edits."
                        type: string
                      started:
                        description: "When it was edited."
                        type: string
                      since:
                        description: "When this phase began, or its latest Pod was evicted."
                        type: string
                      until:
                        description: "When the watch ends, once it has been healthy."
                        type: string
                      failure:
                        description: "Why it failed."
                        type: string
                      recovering:
                        description: "It had failed before this step."
                        type: boolean
                      detail:
                        description: "What it is waiting for."
                        type: string
                      restarts:
                        description: "How often a container had restarted when its soak began."
                        type: integer
                        minimum: 0
                      template:
                        description: "A digest of its template as the step left it."
                        type: string
                      earlierPodEdits:
                        description: "Where its Pods are edited: the edits that they had before, as JSON."
                        type: string
                      lacked:
                        description: "A digest of the edits that those earlier Pods lacked."
                        type: string
                      adopted:
                        description: "When the workload was made again over the Pods that this is about."
                        type: string
                      evicting:
                        description: "The uid of the Pod that is being replaced."
                        type: string
                      podsLeft:
                        description: "How many Pods were left to replace, that one included."
                        type: integer
                        minimum: 0
                      superseded:
                        description: "The edits that its Pods had before this turn, if those were still being watched."
                        type: object
                        properties:
                          edits:
                            type: string
                          started:
                            type: string
                          earlierPodEdits:
                            type: string
                          isStepped:
                            description: "Whether a failure would have been put down to the edits, and not to a deploy."
                            type: boolean
                  description: "Workloads that are being edited, that soak, or that have halted the rollout."
                watched:
                  type: array
                  items:
                    type: object
                    properties:
                      workload:
                        description: KIND/NAMESPACE/NAME.
                        type: string
                      phase:
                        description: "Starting, Editing, RollingOut, Soaking, Watching, Relapsed, Deploying, Broken, Reverting, Reverted, Kept\nor Recovering."
                        type: string
                      revision:
                        description: "The last revision of the policy that gave it these edits."
                        type: string
                      edits:
                        description: "A digest of the edits."
                        type: string
                      started:
                        description: "When it was edited."
                        type: string
                      since:
                        description: "When this phase began, or its latest Pod was evicted."
                        type: string
                      until:
                        description: "When the watch ends, once it has been healthy."
                        type: string
                      failure:
                        description: "Why it failed."
                        type: string
                      recovering:
                        description: "It had failed before this step."
                        type: boolean
                      detail:
                        description: "What it is waiting for."
                        type: string
                      restarts:
                        description: "How often a container had restarted when its soak began."
                        type: integer
                        minimum: 0
                      template:
                        description: "A digest of its template as the step left it."
                        type: string
                      earlierPodEdits:
                        description: "Where its Pods are edited: the edits that they had before, as JSON."
                        type: string
                      lacked:
                        description: "A digest of the edits that those earlier Pods lacked."
                        type: string
                      adopted:
                        description: "When the workload was made again over the Pods that this is about."
                        type: string
                      evicting:
                        description: "The uid of the Pod that is being replaced."
                        type: string
                      podsLeft:
                        description: "How many Pods were left to replace, that one included."
                        type: integer
                        minimum: 0
                      superseded:
                        description: "The edits that its Pods had before this turn, if those were still being watched."
                        type: object
                        properties:
                          edits:
                            type: string
                          started:
                            type: string
                          earlierPodEdits:
                            type: string
                          isStepped:
                            description: "Whether a failure would have been put down to the edits, and not to a deploy."
                            type: boolean
                  description: "Workloads that got edits lately, and whose failure would be put down to those."
                podEdits:
                  type: array
                  items:
                    description: "The workloads whose Pods have the same edits. A replacement gets those again where the gate is closed."
                    type: object
                    properties:
                      edits:
                        description: "As JSON. Empty for none."
                        type: string
                      upToDate:
                        description: "Whether the policy gives these workloads' Pods just these edits now."
                        type: boolean
                      youngest:
                        description: "When the youngest of them was made. A later workload of the same name is another."
                        type: string
                      workloads:
                        type: array
                        items:
                          type: string
                  description: "The edits that workloads' Pods have, where the policy edits Pods."
                unreached:
                  type: integer
                  minimum: 0
                  description: "How many bare Pods and Jobs lack the edits, and cannot be given them."
                unreachedWorkloads:
                  type: array
                  items:
                    type: string
                  description: "The first of those."
                inFlightSummary:
                  type: string
                  description: "The first of them and how many more there are, for kubectl's table."
                canaries:
                  type: array
                  items:
                    type: string
                  description: "The workloads that the rollout may edit before it is approved."
                outOfLine:
                  type: array
                  items:
                    type: object
                    properties:
                      workload:
                        description: KIND/NAMESPACE/NAME.
                        type: string
                      change:
                        type: string
                  description: "The first workloads that count as pending, with what would change."
                pods:
                  type: object
                  properties:
                    matched:
                      type: integer
                      minimum: 0
                    upToDate:
                      type: integer
                      minimum: 0
                  description: "With target: Pods, the Pods that the policy matches, and those of them that need no edit."
                failures:
                  type: array
                  items:
                    type: object
                    properties:
                      object:
                        description: "KIND/NAMESPACE/NAME, or a node's name."
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                  description: "The first workloads or nodes that count as failed, with the reason."
                gated:
                  type: integer
                  minimum: 0
                  description: "How many nodes are gated."
                gatedNodes:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      waitingFor:
                        type: array
                        items:
                          type: string
                      since:
                        type: string
                  description: "The first of the gated nodes."
                warnings:
                  type: array
                  items:
                    type: string
                  description: "What node plugins warn of, schemas that cannot be used, and kinds that cannot be followed."
                activeSince:
                  type: string
                  description: "Since when this generation applies. Older nodes are never taken for new ones."
              default:
                observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepolicies.podloom.dev
spec:
  group: podloom.dev
  scope: Cluster
  names:
    kind: NodePolicy
    plural: nodepolicies
    singular: nodepolicy
    categories:
      - podloom
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
        - name: Reason
          type: string
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
        - name: Matched
          type: integer
          jsonPath: ".status.matched"
        - name: Gated
          type: integer
          jsonPath: ".status.gated"
        - name: Failed
          type: integer
          jsonPath: ".status.failed"
        - name: Mode
          type: string
          jsonPath: ".status.mode"
        - name: Age
          type: date
          jsonPath: ".metadata.creationTimestamp"
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          properties:
            spec:
              type: object
              properties:
                order:
                  type: integer
                  description: "Lower runs first; ties go by name. Default 100."
                mode:
                  type: string
                  enum:
                    - Enforce
                    - Audit
                  description: "Enforce, the default, or Audit: report what would change, and change nothing."
                match:
                  type: object
                  properties:
                    selector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          items:
                            description: "A condition on one label."
                            type: object
                            properties:
                              key:
                                type: string
                              operator:
                                description: "In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."
                                type: string
                              values:
                                type: array
                                items:
                                  type: string
                            required:
                              - key
                              - operator
                            x-kubernetes-preserve-unknown-fields: true
                      description: "Selects by the node's labels."
                      x-kubernetes-preserve-unknown-fields: true
                    names:
                      type: array
                      items:
                        type: string
                      description: "Node names, in which * and ? are wildcards."
                      x-kubernetes-validations:
                        - rule: "size(self) > 0 || (oldSelf.hasValue() && size(oldSelf.value()) == 0)"
                          optionalOldSelf: true
                          message: "an empty list would match everything; if you mean that, leave the key out; to match nothing, delete the policy"
                    when:
                      type: string
                      description: "A CEL expression that must be true."
                  description: "The nodes that the policy applies to. Absent means all."
                  x-kubernetes-preserve-unknown-fields: true
                exclude:
                  type: object
                  properties:
                    selector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          items:
                            description: "A condition on one label."
                            type: object
                            properties:
                              key:
                                type: string
                              operator:
                                description: "In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."
                                type: string
                              values:
                                type: array
                                items:
                                  type: string
                            required:
                              - key
                              - operator
                            x-kubernetes-preserve-unknown-fields: true
                      description: "Selects by the node's labels."
                      x-kubernetes-preserve-unknown-fields: true
                    names:
                      type: array
                      items:
                        type: string
                      description: "Node names, in which * and ? are wildcards."
                    when:
                      type: string
                      description: "A CEL expression that must be true."
                  description: "Nodes to leave out of those."
                  x-kubernetes-preserve-unknown-fields: true
                lookups:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      apiVersion:
                        type: string
                        description: "Default v1."
                      kind:
                        type: string
                        description: "Any kind but Secret."
                      namespace:
                        type: string
                        description: "Default: the workload's."
                      name:
                        type: string
                        description: "With a name and no selector, the lookup gives that object or null. Otherwise it gives a list."
                      selector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties:
                              type: string
                          matchExpressions:
                            type: array
                            items:
                              description: "A condition on one label."
                              type: object
                              properties:
                                key:
                                  type: string
                                operator:
                                  description: "In, NotIn, Exists or DoesNotExist; for nodes also Gt and Lt."
                                  type: string
                                values:
                                  type: array
                                  items:
                                    type: string
                              required:
                                - key
                                - operator
                              x-kubernetes-preserve-unknown-fields: true
                        description: "Selects by the objects' labels."
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                      - kind
                    x-kubernetes-preserve-unknown-fields: true
                  description: "Objects that expressions can read, as lookups.NAME."
                mutators:
                  type: array
                  items:
                    type: object
                    properties:
                      plugin:
                        description: "A bundled plugin, NAME for NAME.wasm in a plugin folder, or oci://HOST/REPOSITORY:TAG."
                        type: string
                      config:
                        description: "The plugin's settings."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      when:
                        description: "A CEL expression. The plugin runs only where it is true."
                        type: string
                      computed:
                        description: "Shaped like config, and merged over it. Every string in it is a CEL expression."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      onError:
                        description: "Fail, the default, or Skip: warn and go on when the plugin fails. A denial is never skipped."
                        type: string
                        enum:
                          - Fail
                          - Skip
                      grants:
                        description: "Narrows what the plugin declares to these grants."
                        type: array
                        items:
                          type: string
                    required:
                      - plugin
                    x-kubernetes-preserve-unknown-fields: true
                  description: "The plugins, which run in this order."
              description: "Which nodes to edit, and with which plugins."
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                  description: "Ready on every policy; Halted, Held and Progressing on a SchedulingPolicy."
                mode:
                  type: string
                  description: "Enforce or Audit."
                revision:
                  type: string
                  description: "Changes with the spec, the plugins and the looked-up objects, but not with paused, canary or windows."
                servesLastGood:
                  type: boolean
                  description: "The policy is not Ready, and the replicas serve what last worked, which they hold only in memory."
                plugins:
                  type: array
                  items:
                    type: object
                    properties:
                      plugin:
                        description: "As the policy names it."
                        type: string
                      version:
                        type: string
                      digest:
                        description: "Of the component; for an OCI reference, of the manifest that every replica pulls."
                        type: string
                      grants:
                        description: "The grants that it was accepted with. A replacement that asks for more is held."
                        type: array
                        items:
                          type: string
                  description: "The plugins in use."
                matched:
                  type: integer
                  minimum: 0
                  description: "Workloads or nodes that the policy matches."
                upToDate:
                  type: integer
                  minimum: 0
                  description: "Matched ones that need no edit."
                pending:
                  type: integer
                  minimum: 0
                  description: "Those that an edit, or the removal of one, has yet to reach."
                failed:
                  type: integer
                  minimum: 0
                  description: "Those that are denied, that a plugin fails on, or that are held."
                rollout:
                  type: object
                  properties:
                    revision:
                      type: string
                      description: "The revision of the policy that the rest is about."
                    since:
                      type: string
                      description: "Since when the policy gives its present edits."
                    soaked:
                      type: boolean
                      description: "Whether they have passed their trial."
                    onTrial:
                      type: array
                      items:
                        type: string
                      description: "The workloads that got them first."
                    needsApproval:
                      type: boolean
                      description: "Whether the rollout stops after its canaries."
                    sameEdits:
                      type: array
                      items:
                        type: string
                      description: "Earlier revisions that gave the same edits, and whose approval therefore holds."
                    tryFirst:
                      type: array
                      items:
                        type: string
                      description: "Workloads that earlier edits broke, and that the next trial begins with."
                    retried:
                      type: string
                      description: "The last value of the annotation podloom.dev/retry that was acted on."
                    pending:
                      type: string
                      description: "Fingerprints of the workloads that wait for edits, with those edits."
                    deferred:
                      type: string
                      description: "The same, where only an upgrade of podloom has changed the edits. Those wait for their next deploy."
                    blocked:
                      type: string
                      description: "Fingerprints of the workloads whose rollout is known not to finish."
                    lacksPodEdits:
                      type: boolean
                      description: "Whether podEdits has had no room for some workloads."
                    version:
                      type: string
                      description: "The version of podloom that wrote this."
                    lookups:
                      type: string
                      description: "A digest of the looked-up objects."
                  description: "How far the present edits have come."
                inFlight:
                  type: array
                  items:
                    type: object
                    properties:
                      workload:
                        description: KIND/NAMESPACE/NAME.
                        type: string
                      phase:
                        description: "Starting, Editing, RollingOut, Soaking, Watching, Relapsed, Deploying, Broken, Reverting, Reverted, Kept\nor Recovering."
                        type: string
                      revision:
                        description: "The last revision of the policy that gave it these edits."
                        type: string
                      edits:
                        description: "A digest of the edits."
                        type: string
                      started:
                        description: "When it was edited."
                        type: string
                      since:
                        description: "When this phase began, or its latest Pod was evicted."
                        type: string
                      until:
                        description: "When the watch ends, once it has been healthy."
                        type: string
                      failure:
                        description: "Why it failed."
                        type: string
                      recovering:
                        description: "It had failed before this step."
                        type: boolean
                      detail:
                        description: "What it is waiting for."
                        type: string
                      restarts:
                        description: "How often a container had restarted when its soak began."
                        type: integer
                        minimum: 0
                      template:
                        description: "A digest of its template as the step left it."
                        type: string
                      earlierPodEdits:
                        description: "Where its Pods are edited: the edits that they had before, as JSON."
                        type: string
                      lacked:
                        description: "A digest of the edits that those earlier Pods lacked."
                        type: string
                      adopted:
                        description: "When the workload was made again over the Pods that this is about."
                        type: string
                      evicting:
                        description: "The uid of the Pod that is being replaced."
                        type: string
                      podsLeft:
                        description: "How many Pods were left to replace, that one included."
                        type: integer
                        minimum: 0
                      superseded:
                        description: "The edits that its Pods had before this turn, if those were still being watched."
                        type: object
                        properties:
                          edits:
                            type: string
                          started:
                            type: string
                          earlierPodEdits:
                            type: string
                          isStepped:
                            description: "Whether a failure would have been put down to the edits, and not to a deploy."
                            type: boolean
                  description: "Workloads that are being edited, that soak, or that have halted the rollout."
                watched:
                  type: array
                  items:
                    type: object
                    properties:
                      workload:
                        description: KIND/NAMESPACE/NAME.
                        type: string
                      phase:
                        description: "Starting, Editing, RollingOut, Soaking, Watching, Relapsed, Deploying, Broken, Reverting, Reverted, Kept\nor Recovering."
                        type: string
                      revision:
                        description: "The last revision of the policy that gave it these edits."
                        type: string
                      edits:
                        description: "A digest of the edits."
                        type: string
                      started:
                        description: "When it was edited."
                        type: string
                      since:
                        description: "When this phase began, or its latest Pod was evicted."
                        type: string
                      until:
                        description: "When the watch ends, once it has been healthy."
                        type: string
                      failure:
                        description: "Why it failed."
                        type: string
                      recovering:
                        description: "It had failed before this step."
                        type: boolean
                      detail:
                        description: "What it is waiting for."
                        type: string
                      restarts:
                        description: "How often a container had restarted when its soak began."
                        type: integer
                        minimum: 0
                      template:
                        description: "A digest of its template as the step left it."
                        type: string
                      earlierPodEdits:
                        description: "Where its Pods are edited: the edits that they had before, as JSON."
                        type: string
                      lacked:
                        description: "A digest of the edits that those earlier Pods lacked."
                        type: string
                      adopted:
                        description: "When the workload was made again over the Pods that this is about."
                        type: string
                      evicting:
                        description: "The uid of the Pod that is being replaced."
                        type: string
                      podsLeft:
                        description: "How many Pods were left to replace, that one included."
                        type: integer
                        minimum: 0
                      superseded:
                        description: "The edits that its Pods had before this turn, if those were still being watched."
                        type: object
                        properties:
                          edits:
                            type: string
                          started:
                            type: string
                          earlierPodEdits:
                            type: string
                          isStepped:
                            description: "Whether a failure would have been put down to the edits, and not to a deploy."
                            type: boolean
                  description: "Workloads that got edits lately, and whose failure would be put down to those."
                podEdits:
                  type: array
                  items:
                    description: "The workloads whose Pods have the same edits. A replacement gets those again where the gate is closed."
                    type: object
                    properties:
                      edits:
                        description: "As JSON. Empty for none."
                        type: string
                      upToDate:
                        description: "Whether the policy gives these workloads' Pods just these edits now."
                        type: boolean
                      youngest:
                        description: "When the youngest of them was made. A later workload of the same name is another."
                        type: string
                      workloads:
                        type: array
                        items:
                          type: string
                  description: "The edits that workloads' Pods have, where the policy edits Pods."
                unreached:
                  type: integer
                  minimum: 0
                  description: "How many bare Pods and Jobs lack the edits, and cannot be given them."
                unreachedWorkloads:
                  type: array
                  items:
                    type: string
                  description: "The first of those."
                inFlightSummary:
                  type: string
                  description: "The first of them and how many more there are, for kubectl's table."
                canaries:
                  type: array
                  items:
                    type: string
                  description: "The workloads that the rollout may edit before it is approved."
                outOfLine:
                  type: array
                  items:
                    type: object
                    properties:
                      workload:
                        description: KIND/NAMESPACE/NAME.
                        type: string
                      change:
                        type: string
                  description: "The first workloads that count as pending, with what would change."
                pods:
                  type: object
                  properties:
                    matched:
                      type: integer
                      minimum: 0
                    upToDate:
                      type: integer
                      minimum: 0
                  description: "With target: Pods, the Pods that the policy matches, and those of them that need no edit."
                failures:
                  type: array
                  items:
                    type: object
                    properties:
                      object:
                        description: "KIND/NAMESPACE/NAME, or a node's name."
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                  description: "The first workloads or nodes that count as failed, with the reason."
                gated:
                  type: integer
                  minimum: 0
                  description: "How many nodes are gated."
                gatedNodes:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      waitingFor:
                        type: array
                        items:
                          type: string
                      since:
                        type: string
                  description: "The first of the gated nodes."
                warnings:
                  type: array
                  items:
                    type: string
                  description: "What node plugins warn of, schemas that cannot be used, and kinds that cannot be followed."
                activeSince:
                  type: string
                  description: "Since when this generation applies. Older nodes are never taken for new ones."
              default:
                observedGeneration: -1
