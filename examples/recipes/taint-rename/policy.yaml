apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: taint-rename
spec:
  mutators:
    - plugin: tolerations
      config:
        taints: [example.com/dedicated=search:NoSchedule]
        legacyTaints: [dedicated=search:NoSchedule]
  match:
    namespaces: [search]
  rollout: {existing: Paced, maxInFlight: 2}
