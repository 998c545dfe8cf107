# A small cluster, written by hand. It has no Pods, so plan takes each workload to run wherever it fits.
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels: {pool: general, topology.kubernetes.io/zone: a}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-2
  labels: {pool: general, topology.kubernetes.io/zone: b}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels: {pool: spot, topology.kubernetes.io/zone: b}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      nodeSelector: {pool: general}
      containers:
        - name: api
          image: registry.example.com/api:1
          resources:
            requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache, namespace: shop}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      nodeSelector: {pool: general}
      containers:
        - name: cache
          image: registry.example.com/cache:1
          resources:
            requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      nodeSelector: {pool: general}
      containers:
        - name: search
          image: registry.example.com/search:1
          resources:
            requests: {cpu: 1, memory: 1Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 1
  volumeClaimTemplates:
    - metadata: {name: data}
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      nodeSelector: {pool: general}
      containers:
        - name: db
          image: registry.example.com/db:1
          resources:
            requests: {cpu: 1, memory: 1Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-0, namespace: shop}
spec: {volumeName: disk-1}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: disk-1
  labels: {topology.kubernetes.io/zone: a}
