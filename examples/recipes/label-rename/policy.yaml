apiVersion: podloom.dev/v1alpha1
kind: NodePolicy
metadata:
  name: new-pool-label
spec:
  mutators:
    - plugin: node-labels
      config: {override: true}
      computed:
        labels: {example.com/pool: "node.metadata.labels.?pool"}
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: new-pool-label
spec:
  rollout:
    existing: Paced
  mutators:
    - plugin: node-selector
      config:
        rename: {pool: example.com/pool}
