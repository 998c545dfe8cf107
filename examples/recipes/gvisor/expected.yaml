apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels: {tier: untrusted}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent, namespace: agents}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      containers:
        - {name: agent, image: "registry.example.com/agent:1"}
      runtimeClassName: gvisor
