apiVersion: apps/v1
kind: DaemonSet
metadata: {name: driver, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: driver}
  template:
    metadata:
      labels: {app: driver}
    spec:
      containers:
        - {name: driver, image: "registry.example.com/driver:1"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {pool: gpu}
