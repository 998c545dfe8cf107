apiVersion: apps/v1
kind: StatefulSet
metadata: {name: index, namespace: search}
spec:
  selector:
    matchLabels: {app: index}
  template:
    metadata:
      labels: {app: index}
    spec:
      containers:
        - {name: index, image: "registry.example.com/index:1"}
      tolerations:
        - {key: dedicated, value: search, effect: NoSchedule}
        - key: example.com/dedicated
          operator: Equal
          value: search
          effect: NoSchedule
