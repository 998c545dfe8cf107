apiVersion: v1
kind: Namespace
metadata:
  name: payments
  annotations:
    scheduler.alpha.kubernetes.io/node-selector: pool=pci
    scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "pci", "operator": "Exists"}]'
---
apiVersion: v1
kind: Namespace
metadata:
  name: blog
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger, namespace: payments}
spec:
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
        - {name: ledger, image: "registry.example.com/ledger:1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: site, namespace: blog}
spec:
  selector:
    matchLabels: {app: site}
  template:
    metadata:
      labels: {app: site}
    spec:
      containers:
        - {name: site, image: "registry.example.com/site:1"}
