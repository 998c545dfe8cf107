# No enforced policy reaches schedulerName or a label, and only a Pod may get a spread constraint.
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: place}
spec:
  workloads: [{group: ray.io, kind: RayCluster, templatePaths: ["spec.workerGroupSpecs[*].template"]}]
  mutators:
    - {plugin: runtime-class, config: {name: gvisor, override: true}}
    - {plugin: tolerations, config: {taints: ["a=b:NoSchedule"], legacyTaints: [c], override: true}}
    - {plugin: node-selector, config: {labels: {example.com/pool: x}, daemonSetLabels: {os: linux}}}
    - {plugin: node-affinity, config: {required: [{key: spot, operator: DoesNotExist}]}}
    - {plugin: container-resources, config: {requests: {cpu: 100m}, limits: {memory: 1Gi}}}
    - {plugin: pod-resources, config: {fromContainers: {headroomPercent: 15}}, onError: Skip}
    # It tries an edit that it has no grant for.
    - {plugin: scheduler, config: {name: other}, grants: [], onError: Skip}
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: rest}
spec:
  match: {selector: {matchExpressions: [{key: app, operator: Exists}]}, namespaces: ["d*"]}
  mutators:
    - {plugin: machine-class, config: {default: m, classes: {m: {arch: arm64, labels: {isolation: vm}}}}}
    - {plugin: namespace-placement, config: {nodeSelector: {tier: t}}}
    - {plugin: spread, config: {topologyKey: zone, antiAffinity: Preferred, override: true}, grants: [pod-affinity]}
    - {plugin: priority-class, config: {name: batch, override: true}}
    - {plugin: scheduler, config: {gates: [example.com/quota]}, grants: [scheduling-gates]}
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: spread-pods}
spec:
  target: Pods
  mutators: [{plugin: spread, config: {topologyKey: rack}, onError: Skip}]
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: trial}
spec:
  mode: Audit
  mutators: [{plugin: scheduler, config: {name: other}}]
---
apiVersion: podloom.dev/v1alpha1
kind: NodePolicy
metadata: {name: gate}
spec:
  mutators:
    - plugin: node-gate
      config:
        taint: "gate:NoSchedule"
        legacyTaints: ["old:NoSchedule"]
        autoTaintNewNodes: true
        retaintOnReboot: true
        prerequisites: {conditions: [Ready]}
