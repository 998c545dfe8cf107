apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: budget}
spec:
  mutators: [{plugin: pod-resources, config: {requireBudget: true}}]
