# A small cluster, written by hand. `kubectl get -o yaml` gives a real one in the same form.
apiVersion: v1
kind: Node
metadata:
  name: a1
  labels: {pool: general, kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: a2
  labels: {pool: general, kubernetes.io/hostname: a2, topology.kubernetes.io/zone: a}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: b1
  labels: {pool: general, kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: b2
  labels: {pool: general, kubernetes.io/hostname: b2, topology.kubernetes.io/zone: b}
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
      nodeSelector: {pool: legacy}
      containers: [{name: app, image: 'registry.example.com/api:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: api-0, namespace: shop, labels: {app: api}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: api, controller: true}]}
spec: {nodeName: a1, containers: [{name: app, image: 'registry.example.com/api:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: api-1, namespace: shop, labels: {app: api}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: api, controller: true}]}
spec: {nodeName: b1, containers: [{name: app, image: 'registry.example.com/api:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers: [{name: app, image: 'registry.example.com/web:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-0, namespace: shop, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]}
spec: {nodeName: a1, containers: [{name: app, image: 'registry.example.com/web:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web-1, namespace: shop, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]}
spec: {nodeName: a2, containers: [{name: app, image: 'registry.example.com/web:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers: [{name: app, image: 'registry.example.com/search:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: search-0, namespace: shop, labels: {app: search}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: search, controller: true}]}
spec: {nodeName: a1, containers: [{name: app, image: 'registry.example.com/search:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: search-1, namespace: shop, labels: {app: search}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: search, controller: true}]}
spec: {nodeName: a2, containers: [{name: app, image: 'registry.example.com/search:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers: [{name: app, image: 'registry.example.com/db:1', resources: {requests: {cpu: 1, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, namespace: shop, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]}
spec: {nodeName: b2, containers: [{name: app, image: 'registry.example.com/db:1', resources: {requests: {cpu: 1, memory: 1Gi}}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: shop}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: db}
