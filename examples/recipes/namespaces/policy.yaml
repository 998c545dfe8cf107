apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: namespaces
spec:
  mutators:
    - plugin: namespace-placement
      config:
        nodeSelector: {pool: shared}
