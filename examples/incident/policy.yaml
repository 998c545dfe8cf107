apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: runtime}
spec:
  match: {namespaces: [default]}
  mutators:
    - plugin: runtime-class
      config: {name: gvisor}
  rollout: {existing: Paced, canary: 1, soakSeconds: 5, onFailure: Keep}
