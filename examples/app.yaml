apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 2
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      tolerations:
        - key: spot  # cheap nodes are fine
          operator: Exists
      containers:
        - name: agent
          image: registry.example.com/agent:1.4
          resources:
            requests: {cpu: 500m, memory: 640Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: agent
spec:
  selector: {app: agent}
  ports:
    - port: 8080
