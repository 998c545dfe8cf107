apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: arm64
spec:
  mutators:
    - plugin: architecture
      # The taint keeps every other workload off the arm64 nodes, so those need no edit and no restart.
      when: platforms != null && 'linux/arm64' in platforms
      config:
        prefer: arm64
        taints: ["kubernetes.io/arch=arm64:NoSchedule"]
  rollout:
    existing: Paced
