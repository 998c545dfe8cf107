apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: to-new-pool
spec:
  match:
    names: [web]
  mutators:
    - plugin: node-selector
      config:
        labels: {pool: new}
        override: true
  rollout:
    existing: Paced
    soakSeconds: 5
