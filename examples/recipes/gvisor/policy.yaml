apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: gvisor
spec:
  match:
    namespaceSelector:
      matchLabels: {tier: untrusted}
  denyNodeName: true
  mutators:
    - plugin: runtime-class
      config: {name: gvisor, override: true}
