# A small cluster for `podloom plan --context`. The sandbox pool's label is `sandboxed`, not the
# `sandbox` that policy.yaml selects, so the plan finds that the agents would be stranded.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: gvisor}
handler: runsc
---
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels: {pool: general}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: sandboxed-1
  labels: {pool: sandboxed}
spec:
  taints: [{key: sandbox, value: "true", effect: NoSchedule}]
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
