apiVersion: podloom.dev/v1alpha1
kind: NodePolicy
metadata:
  name: gpu-driver
spec:
  mutators:
    - plugin: node-gate
      config:
        nodeSelector:
          matchLabels: {pool: gpu}
        taint: example.com/driver-pending:NoSchedule
        autoTaintNewNodes: true
        retaintOnReboot: true
        prerequisites:
          daemonSets: [kube-system/driver]
---
# The driver itself must get through the gate.
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: driver-passes-the-gate
spec:
  match:
    kinds: [DaemonSet]
    selector:
      matchLabels: {app: driver}
  mutators:
    - plugin: tolerations
      config:
        taints: [example.com/driver-pending:NoSchedule]
