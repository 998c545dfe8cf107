# Some of these leave every choice open, and one has made its own.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: team}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {podloom.dev/machine: "arch=arm64"}
    spec:
      initContainers:
        - {name: proxy, image: "proxy:1", restartPolicy: Always, resources: {requests: {cpu: 50m}}}
      containers:
        - {name: app, image: "app:1", resources: {requests: {cpu: 500m, memory: 640Mi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: opinionated}
spec:
  selector: {matchLabels: {app: opinionated}}
  template:
    metadata: {labels: {app: opinionated}}
    spec:
      runtimeClassName: kata
      priorityClassName: own
      schedulerName: own
      schedulingGates: [{name: own}]
      nodeSelector: {pool: own}
      tolerations: [{key: sandbox, value: own, effect: NoSchedule}]
      topologySpreadConstraints: [{topologyKey: zone, maxSkew: 5, whenUnsatisfiable: DoNotSchedule}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}
      resources: {requests: {cpu: 2, hugepages-2Mi: 2Mi}, limits: {cpu: 4, hugepages-2Mi: 2Mi}}
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: 1}, limits: {cpu: 1}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: app, image: "app:1"}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 0 1 1 *"
  jobTemplate: {spec: {template: {metadata: {labels: {app: nightly}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: bare, labels: {app: bare}}
spec: {containers: [{name: app, image: "app:1"}]}
