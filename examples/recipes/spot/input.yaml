apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: batch}
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker, interruptible: "true"}
    spec:
      containers:
        - {name: worker, image: "registry.example.com/worker:1"}
