apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: every-call}
spec:
  mutators: [{plugin: every-pod-call, config: {name: kept}}]
---
apiVersion: podloom.dev/v1alpha1
kind: NodePolicy
metadata: {name: every-call}
spec:
  mutators: [{plugin: every-node-call, config: {taint: "old-gate:NoSchedule"}}]
