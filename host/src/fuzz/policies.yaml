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
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: rest}
spec:
  match: {selector: {matchExpressions: [{key: app, operator: Exists}]}, namespaces: ["d*"]}
  mutators:
    - {plugin: machine-class, config: {default: m, classes: {m: {arch: arm64, labels: {isolation: vm}}}}}
    - {plugin: namespace-placement, config: {nodeSelector: {tier: t}}}
    - {plugin: spread, config: {topologyKey: zone, antiAffinity: Preferred, override: true}}
    - {plugin: priority-class, config: {name: batch, override: true}}
    - {plugin: scheduler, config: {name: other, gates: [example.com/quota]}}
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
