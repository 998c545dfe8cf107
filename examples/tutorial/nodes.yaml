# What `podloom plan --context` needs to know of two nodes. This file is not for kubectl.
apiVersion: v1
kind: Node
metadata:
  name: node-1
---
apiVersion: v1
kind: Node
metadata:
  name: node-2
  labels: {pool: batch}
spec:
  taints: [{key: batch, value: "true", effect: NoSchedule}]
