apiVersion: v1
kind: PodList
items:
- metadata:
    name: a
  x: |
    - text
# c
- {kind: Pod, y: [1,
    2]}
metadata: {}
