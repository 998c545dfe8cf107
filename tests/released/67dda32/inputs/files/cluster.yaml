# Under policies/plan.yaml, each workload gets the verdict that it is named after.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: a, labels: {pool: a}}, status: &room {allocatable: {cpu: "64", memory: 256Gi, pods: "110"}}}
  - {apiVersion: v1, kind: Node, metadata: {name: b, labels: {pool: b}}, status: *room}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: fits}
    spec: {replicas: 2, template: {spec: {containers: &app [{name: app, resources: {requests: {cpu: 1}}}]}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: loses-nodes}, spec: {template: {spec: {containers: *app}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: stranded}, spec: {template: {spec: {containers: *app, nodeSelector: {pool: b}}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: already-stranded}, spec: {template: {spec: {containers: *app, nodeSelector: {pool: c}}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: denied}, spec: {template: {spec: {containers: *app, nodeName: a}}}}
