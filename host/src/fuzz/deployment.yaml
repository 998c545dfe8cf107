apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {podloom.dev/machine: arch=arm64}}
    spec:
      runtimeClassName: kata
      nodeSelector: {zone: a}
      tolerations: [{key: a, value: x, effect: NoSchedule}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: z, operator: In, values: [a]}]}]
      initContainers: [{name: side, image: a, restartPolicy: Always}]
      containers:
        - name: app
          image: a
          env: [{name: A, value: b}]
          resources: {requests: {cpu: 500m, memory: 1Gi}}
