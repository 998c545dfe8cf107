apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: allowed}
spec:
  mutators: [{plugin: namespace-placement, config: {allowedTolerations: [{key: gold, operator: Exists}]}}]
