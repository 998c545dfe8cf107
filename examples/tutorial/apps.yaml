# The probes make each pod slow to become ready, so that there is time to watch a rollout.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
spec:
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer, tier: batch}
    spec:
      containers:
        - name: app
          image: nginx:1.28
          readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 15}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports, tier: batch}
    spec:
      containers:
        - name: app
          image: nginx:1.28
          readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 15}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, tier: frontend}
    spec:
      containers:
        - name: app
          image: nginx:1.28
          readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 15}
