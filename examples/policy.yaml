apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: sandbox-agents
spec:
  match:
    selector:
      matchLabels: {app: agent}
  mutators:
    - plugin: runtime-class
      config: {name: gvisor}
    - plugin: tolerations
      config:
        taints: [sandbox=true:NoSchedule]
    - plugin: node-selector
      config:
        labels: {pool: sandbox}
    - plugin: pod-resources
      config:
        fromContainers: {headroomPercent: 10}
