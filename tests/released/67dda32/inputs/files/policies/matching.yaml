apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: z-first}
spec:
  order: 10
  match: {kinds: [Deployment, Pod], namespaces: ["t?a*"], namespaceSelector: {matchLabels: {tier: gold}}}
  mutators: [{plugin: node-selector, config: {labels: {pool: first}}}]
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: second}
spec:
  exclude: {selector: {matchExpressions: [{key: app, operator: In, values: [bare]}]}}
  target: Pods
  workloads: [{group: ray.io, kind: RayCluster, templatePaths: ["spec.workerGroupSpecs[*].template"]}]
  mutators:
    - {plugin: node-selector, config: {labels: {pool: second}}}
    - {plugin: priority-class, config: {name: ungranted}, grants: [], onError: Skip}
    - {plugin: pod-resources, config: {enabled: false}}
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: audited}
spec:
  mode: Audit
  mutators: [{plugin: runtime-class, config: {name: gvisor}}]
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: warns}
spec:
  match: {selector: {matchLabels: {app: opinionated}}}
  mutators: [{plugin: node-selector, config: {labels: {zone: b}}}]
