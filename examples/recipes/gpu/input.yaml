apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer, namespace: ml}
spec:
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
      annotations: {podloom.dev/machine: accelerator=a100}
    spec:
      containers:
        - {name: trainer, image: "registry.example.com/trainer:1"}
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
    spec:
      containers:
        - {name: dashboard, image: "registry.example.com/dashboard:1"}
