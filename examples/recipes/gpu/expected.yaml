apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer, namespace: ml}
spec:
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
      annotations: {podloom.dev/machine: accelerator=a100, podloom.dev/bound-machine-class: gpu}
    spec:
      containers:
        - {name: trainer, image: "registry.example.com/trainer:1"}
      runtimeClassName: nvidia
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
        pool: gpu
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dashboard, namespace: ml}
spec:
  selector:
    matchLabels: {app: dashboard}
  template:
    metadata:
      labels: {app: dashboard}
      annotations:
        podloom.dev/bound-machine-class: general
    spec:
      containers:
        - {name: dashboard, image: "registry.example.com/dashboard:1"}
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
        pool: general
