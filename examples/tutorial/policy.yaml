apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: batch-pool
spec:
  match:
    selector:
      matchLabels: {tier: batch}
  mutators:
    - plugin: tolerations
      config:
        taints: [batch=true:NoSchedule]
    - plugin: node-selector
      config:
        labels: {pool: bacth}
  rollout:
    existing: Paced
    soakSeconds: 10
